"""The packages, unpacked outside the checkout and put to use."""

import functools
import os
import re
import shlex
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from deploy_support import (
    BLOCK_BLOB,
    BLOCK_DIFFICULTY,
    BLOCK_HASH,
    BLOCK_KEY,
    BUILD,
    ROOT,
    VERIFY_BLOCK,
    needs,
    run,
    scratch_folder,
    serve,
)

CONSUMER = Path(__file__).parent / "consumer"
WITHOUT_GRPC = ("-DCMAKE_DISABLE_FIND_PACKAGE_gRPC=ON", "-DCMAKE_DISABLE_FIND_PACKAGE_Protobuf=ON")
C_AND_CXX_RUNTIMES = {"libc", "libm", "libpthread", "libresolv", "libgcc_s", "libstdc++"}
EXAMPLE_HASH = "639183aae1bf4c9a35884cb46b09cad9175f04efd7684e7262a0ac1c2f0b4e3f\n"
FULL = "RXHASH_TEST_FULL" in os.environ


def pack(generator: str) -> Path:
    """A folder with the packages, which lasts as long as this module's tests."""
    folder = Path(unittest.enterModuleContext(tempfile.TemporaryDirectory(prefix="rxhash-")))
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-G", generator, "-B", folder)
    return folder


@functools.cache
def unpacked_tarball() -> Path:
    folder = pack("TGZ")
    (tarball,) = folder.glob("rxhash-*.tar.gz")
    run("tar", "--extract", "--file", tarball, "--directory", folder)
    return folder / tarball.name.removesuffix(".tar.gz")


def needed_from_outside(binary: Path, root: Path) -> set[str]:
    libraries = [line.split() for line in run("ldd", binary).splitlines() if " => " in line]
    return {name.split(".")[0] for name, _, path, *_ in libraries if not path.startswith(str(root))}


def read_vectors(path: Path) -> list[tuple[str, str, str, str]]:
    """Algorithm, key, input and hash, of a table that has a column for the version of RandomX."""
    header, *rows = (line.split("\t") for line in path.read_text().splitlines() if not line.startswith("#"))
    table = [dict(zip(header, row, strict=False)) for row in rows]
    return [("rx/0" if row["version"] == "1" else "rx/2", row["key"], row["input"], row["hash"]) for row in table]


class PackageTest(unittest.TestCase):
    def verify_block(self, programs: Path, address: str) -> None:
        answer = run(programs / "rxhash", "--server", address, *VERIFY_BLOCK)
        self.assertEqual(answer.split("\t")[:2], ["valid", BLOCK_HASH])

    def hash_with_drop_in(self, prefix: Path, address: str) -> None:
        self.assertEqual([path.parent for path in prefix.rglob("librandomx.so.0")], [prefix / "lib/rxhash/compat"])
        # The caller finds compat/ in that folder. A notice would mean that the hash was not the server's.
        settings = (
            f"RXHASH_BUILD_DIR={prefix}/lib/rxhash",
            f"RXHASH_DROP_IN_SERVER={address}",
            "RXHASH_CLIENT_TIMEOUT=120",
        )
        command = [
            "env",
            *settings,
            sys.executable,
            "-B",
            f"{ROOT}/tests/client/drop_in_caller.py",
            "light",
            "test key 000",
        ]
        result = subprocess.run(command, input="This is a test\n", capture_output=True, text=True, check=False)
        self.assertEqual((result.stdout[:64], result.stderr), (EXAMPLE_HASH[:64], ""))

    def build(self, project: Path, prefix: Path, *options: str) -> Path:
        folder = scratch_folder(self)
        paths = (f"-DCMAKE_PREFIX_PATH={prefix}", f"-DEXAMPLES={prefix}/share/doc/rxhash/examples")
        run("cmake", "-S", project, "-B", folder, "-GNinja", *paths, *options)
        run("cmake", "--build", folder)
        return folder


class DebianTest(PackageTest):
    @needs("dpkg-shlibdeps")
    def test_the_packages_verify_a_block_and_serve_other_cmake_projects(self) -> None:
        folder = pack("DEB")
        root = folder / "root"
        (server_package,) = folder.glob("rxhash_*.deb")
        (shared_package,) = folder.glob("librxhash0_*.deb")
        (development_package,) = folder.glob("librxhash-dev_*.deb")
        self.assertRegex(run("dpkg-deb", "--field", server_package, "Depends"), r"passwd.*libgrpc\+\+")
        for package in (shared_package, development_package):
            self.assertNotRegex(run("dpkg-deb", "--field", package, "Depends"), "grpc|protobuf")
        for package in (server_package, development_package):
            run("dpkg-deb", "--extract", package, root)
        for path in (
            "systemd/system/rxhashd.service",
            "systemd/system/rxhash-follow.service",
            "sysusers.d/rxhash.conf",
        ):
            self.assertTrue((root / "usr/lib" / path).is_file(), path)
        self.assertEqual([path.name for path in root.glob("usr/lib/rxhash/*.so*")], [])

        config = root / run("dpkg-deb", "--info", server_package, "conffiles").split()[0].lstrip("/")
        server = self.enterContext(serve("--config", config, programs=root / "usr/bin"))
        self.verify_block(root / "usr/bin", server.grpc)
        self.hash_with_drop_in(root / "usr", server.grpc)
        consumer = self.build(CONSUMER, root / "usr") / "consumer"
        self.assertEqual(run(consumer, server.grpc, BLOCK_KEY, BLOCK_BLOB), BLOCK_HASH + "\n")

        run("dpkg-deb", "--extract", shared_package, root)
        self.assertEqual(run(self.build(CONSUMER / "c", root / "usr", *WITHOUT_GRPC) / "hash"), EXAMPLE_HASH)


class TarballTest(PackageTest):
    def setUp(self) -> None:
        self.root = unpacked_tarball()
        self.examples = self.root / "share/doc/rxhash/examples"
        self.python = ("env", f"LD_LIBRARY_PATH={self.root}/lib", sys.executable, "-B")

    def test_it_verifies_a_block_with_its_own_libraries(self) -> None:
        for name in ("bin/rxhashd", "bin/rxhash", "lib/librxhash.so.0", "lib/librxhash_crypto.so"):
            self.assertNotIn(".symtab", run("readelf", "--sections", self.root / name))
            self.assertLessEqual(needed_from_outside(self.root / name, self.root), C_AND_CXX_RUNTIMES)
        with serve(programs=self.root / "bin") as server:
            self.verify_block(self.root / "bin", server.grpc)
            self.hash_with_drop_in(self.root, server.grpc)

    def test_the_links_of_its_docs_lead_somewhere(self) -> None:
        docs = self.root / "share/doc/rxhash"
        link_count = 0
        for page in (docs / "README.md", *docs.glob("docs/**/*.md")):
            text = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
            for link in re.findall(r"\]\(([^):#]+)[)#]", text):
                target = (page.parent / link).resolve()
                self.assertTrue(target.exists() and target.is_relative_to(docs.resolve()), f"{page.name}: {link}")
                link_count += 1
        self.assertGreater(link_count, 50)

    def test_the_c_library_exports_its_header_and_needs_only_abseil(self) -> None:
        library = self.root / "lib/librxhash.so.0"
        declared = re.findall(r"^\w.* (rxhash_\w+)\(", (self.root / "include/rxhash.h").read_text(), re.MULTILINE)
        exported = run("nm", "--dynamic", "--defined-only", "--format=just-symbols", library).split()
        self.assertEqual({name.split("@")[0] for name in exported if not name.startswith("RXHASH_")}, set(declared))
        needed = re.findall(r"Shared library: \[(lib[^.]+)", run("readelf", "--dynamic", library))
        self.assertLessEqual({name for name in needed if not name.startswith("libabsl_")}, C_AND_CXX_RUNTIMES)

    def test_the_c_library_is_a_good_guest(self) -> None:
        command = (*self.python, CONSUMER / "guest.py", BLOCK_KEY, BLOCK_BLOB, BLOCK_DIFFICULTY)
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        self.assertEqual((result.returncode, result.stdout, result.stderr), (0, "1 2\nsignals unchanged\n", ""))

    def check_vectors(self, example: tuple[str | Path, ...]) -> None:
        """Short of a full run, it takes a sample of the rows, and of the many keys of the edge cases."""
        vectors = read_vectors(ROOT / "tests/data/generated_vectors.tsv")
        edges = read_vectors(ROOT / "tests/data/edge_vectors.tsv")
        if not FULL:
            keys = sorted({key for _, key, _, _ in edges})[::2]
            vectors, edges = vectors[::7], [edge for edge in edges if edge[1] in keys]
        vectors += edges
        if "RXHASH_TEST_DATA" in os.environ:
            vectors += read_vectors(Path(os.environ["RXHASH_TEST_DATA"]) / "published_vectors.tsv")
        hashes = run(*example, *(word for vector in vectors for word in vector[:3]), cwd=self.root)
        self.assertEqual(hashes.split(), [vector[3] for vector in vectors])
        self.assertIn("unknown_algorithm: item 0: unknown algorithm", run(*example, "rx/9", "", "", status=1))

    def test_the_c_example_gives_the_conformance_vectors(self) -> None:
        flags = run("env", f"PKG_CONFIG_PATH={self.root}/lib/pkgconfig", "pkg-config", "--cflags", "--libs", "rxhash")
        program = scratch_folder(self) / "hash"
        strict = ("-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror")
        run("cc", *strict, self.examples / "hash.c", *shlex.split(flags), f"-Wl,-rpath,{self.root}/lib", "-o", program)
        self.check_vectors((program,))

    def test_a_component_that_cannot_be_had_is_explained(self) -> None:
        folder = scratch_folder(self)
        options = (f"-DCMAKE_PREFIX_PATH={self.root}", "-DCMAKE_DISABLE_FIND_PACKAGE_absl=ON")
        refusal = run("cmake", "-S", CONSUMER / "crypto", "-B", folder, "-GNinja", *options, status=1)
        self.assertIn("There is no rxhash::crypto: it needs absl", refusal)

    def test_the_crypto_examples_build_without_grpc_and_run(self) -> None:
        cuda = re.search(r"^CMAKE_CUDA_COMPILER:\w+=(.*)/bin/nvcc$", (BUILD / "CMakeCache.txt").read_text(), re.M)
        headers = f"-DCUDA_INCLUDE_DIR={cuda[1] if cuda else self.root}/include"
        programs = self.build(CONSUMER / "crypto", self.root, *WITHOUT_GRPC, headers)
        self.assertEqual(run(programs / "integers"), f"{(2**256 - 100_000) ** 2:0128x}\n")
        cipher_text = "69c4e0d86a7b0430d8cdb78070b4c55a\n"
        self.assertEqual(run(programs / "aes"), cipher_text)

        if not (self.root / "include/rxhash/crypto/engine/opencl").exists():
            self.skipTest("built without OpenCL")
        refusal = run("env", f"OCL_ICD_VENDORS={scratch_folder(self)}", programs / "aes", "opencl", status=1)
        self.assertIn("no OpenCL runtime is installed", refusal)
        if not any(Path("/etc/OpenCL/vendors").glob("*.icd")):
            self.skipTest("no OpenCL runtime is installed")
        self.assertEqual(run("env", f"POCL_CACHE_DIR={BUILD}/pocl", programs / "aes", "opencl"), cipher_text)
