"""What the packages' files hold and need, and installing from source."""

import importlib
import json
import os
import platform
import re
import shutil
import sys
import tarfile
import unittest
import zipfile
from pathlib import Path

from deploy_support import ROOT, needs, run, scratch_folder
from installed import Home, install_with_npm, install_with_pip, node_home, package

sys.path.append(str(ROOT / "client/bindings"))
tag_for = importlib.import_module("platform_tag").tag_for

VERSION = (ROOT / "VERSION").read_text().strip()
HASH = "639183aae1bf4c9a35884cb46b09cad9175f04efd7684e7262a0ac1c2f0b4e3f"
RUNTIMES = {"libc", "libm", "libgcc_s", "libstdc++"}
IS_CHECKOUT = (ROOT / ".git").exists()


class FilesTest(unittest.TestCase):
    def check_needs(self, folder: Path, *entry_points: str) -> None:
        """All else comes from the package itself, and no search path leads out of it."""
        for name in entry_points:
            found = [line.split() for line in run("ldd", folder / name).splitlines() if " => " in line]
            outside = {name.split(".")[0] for name, _, path, *_ in found if not path.startswith(str(folder))}
            self.assertLessEqual(outside, RUNTIMES)
            (search_path,) = re.findall(r"rpath: \[(.*)\]", run("readelf", "--dynamic", folder / name))
            self.assertTrue(all(part.startswith("$ORIGIN") for part in search_path.split(":")), search_path)

    def test_the_wheel_needs_only_the_glibc_and_libstdcxx_that_its_tag_names(self) -> None:
        wheel, folder = package("wheel"), scratch_folder(self)
        name = re.fullmatch(rf"rxhash-{VERSION}-py3-none-manylinux_2_(\d+)_{platform.machine()}\.whl", wheel.name)
        assert name, wheel.name
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(folder)
        self.assertTrue((folder / "rxhash/py.typed").exists())
        self.check_needs(folder / "rxhash/native", "librxhash.so.0", "librxhash_proofs.so")
        symbols = run("objdump", "--dynamic-syms", *folder.rglob("*.so*"))
        self.assertLessEqual(max(map(int, re.findall(r"GLIBC_2\.(\d+)", symbols))), int(name[1]))

    def test_a_tag_promises_no_more_than_is_true(self) -> None:
        for libraries, versions, tag in (
            (["libc.so.6"], ["GLIBC_2.2.5", "GLIBC_2.34", "GLIBC_2.4"], "manylinux_2_34"),
            (["libstdc++.so.6"], ["GLIBC_2.17", "GLIBCXX_3.4.30", "GLIBCXX_3.4.9"], "manylinux_2_35"),
            (["libstdc++.so.6"], ["GLIBC_2.38", "CXXABI_1.3.15"], "manylinux_2_39"),
            (["libc.so.6"], ["GLIBC_2.34", "GLIBC_ABI_DT_RELR"], "manylinux_2_36"),
            (["libstdc++.so.6"], ["GLIBCXX_3.4.99"], "linux"),
            (["libssl.so.3"], [], "linux"),
        ):
            self.assertEqual(tag_for(libraries, versions), f"{tag}_{platform.machine()}")

    def test_the_npm_package_runs_no_script_and_needs_only_glibc_and_libstdcxx(self) -> None:
        folder = node_home().folder / "node_modules/rxhash"
        manifest = json.loads((folder / "package.json").read_text())
        self.assertEqual((manifest["version"], manifest.get("scripts")), (VERSION, None))
        self.check_needs(folder / "client/node/native", "rxhash.node")
        # Only Node-API's functions stay the same from one version of Node.js to the next.
        self.assertNotRegex(
            run("nm", "--dynamic", "-u", folder / "client/node/native/rxhash.node"), r"\buv_|_ZN2v8|_ZN4node"
        )

    def test_the_lock_file_names_no_registry(self) -> None:
        self.assertNotIn('"resolved"', (ROOT / "package-lock.json").read_text())

    @unittest.skipUnless(IS_CHECKOUT, "this is no git checkout")
    def test_the_source_archive_has_what_pip_builds_from(self) -> None:
        with tarfile.open(package("source")) as archive:
            modes = {entry.name.removeprefix(f"rxhash-{VERSION}/"): entry.mode for entry in archive}
        self.assertLessEqual(
            {"PKG-INFO", "pyproject.toml", "CMakeLists.txt", "client/bindings/packager.py"}, set(modes)
        )
        self.assertEqual((modes["scripts/build"], modes["VERSION"]), (0o755, 0o644))


@unittest.skipUnless(os.environ.get("RXHASH_TEST_FULL"), "building from a git URL needs RXHASH_TEST_FULL=1")
@unittest.skipUnless(IS_CHECKOUT, "this is no git checkout")
class GitTest(unittest.TestCase):
    """These install the last commit, and not the files as they are now."""

    def home(self, name: str) -> Home:
        home = Home(name)
        home.environment["PATH"] = os.environ["PATH"]
        if shutil.which("ccache"):
            home.environment |= {f"CMAKE_{it}_COMPILER_LAUNCHER": "ccache" for it in ("CXX", "CUDA")}
        return home

    def test_pip(self) -> None:
        home = install_with_pip(self.home("pip-git"), f"git+{ROOT.as_uri()}")
        self.assertEqual(home.run_script(ROOT / "docs/examples/hash.py"), f"{HASH}\n")

    @needs("npm")
    def test_npm(self) -> None:
        home = install_with_npm(self.home("npm-git"), f"git+{ROOT.as_uri()}")
        self.assertEqual(home.run_script(ROOT / "docs/examples/verify_share.mjs"), f"valid {HASH}\n")
        self.assertEqual(home.run("node", "--print", "require('rxhash/package.json').version"), f"{VERSION}\n")
