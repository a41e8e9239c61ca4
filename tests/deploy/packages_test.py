"""The packages, unpacked outside the checkout and put to use."""

import unittest
from pathlib import Path

from deploy_support import (
    BLOCK_BLOB,
    BLOCK_HASH,
    BLOCK_KEY,
    BUILD,
    VERIFY_BLOCK,
    needs,
    run,
    scratch_folder,
    serve,
)


class PackagesTest(unittest.TestCase):
    def pack(self, generator: str) -> Path:
        folder = scratch_folder(self)
        run("cpack", "--config", BUILD / "CPackConfig.cmake", "-G", generator, "-B", folder)
        return folder

    def verify_block(self, programs: Path, address: str) -> None:
        answer = run(programs / "rxhash", "--server", address, *VERIFY_BLOCK)
        self.assertEqual(answer.split("\t")[:2], ["valid", BLOCK_HASH])

    @needs("dpkg-shlibdeps")
    def test_the_debian_packages_verify_a_block_and_serve_another_cmake_project(self) -> None:
        folder = self.pack("DEB")
        root = folder / "root"
        (server_package,) = folder.glob("rxhash_*.deb")
        (library_package,) = folder.glob("librxhash-dev_*.deb")
        self.assertRegex(run("dpkg-deb", "--field", server_package, "Depends"), r"passwd.*libgrpc\+\+")
        for package in (server_package, library_package):
            run("dpkg-deb", "--extract", package, root)
        for path in ("usr/lib/systemd/system/rxhashd.service", "usr/lib/sysusers.d/rxhash.conf"):
            self.assertTrue((root / path).is_file(), path)
        self.assertFalse((root / "usr/lib/rxhash").exists())

        config = root / run("dpkg-deb", "--info", server_package, "conffiles").strip().lstrip("/")
        server = self.enterContext(serve("--config", config, programs=root / "usr/bin"))
        self.verify_block(root / "usr/bin", server.grpc)

        build = folder / "consumer"
        run(
            "cmake", "-S", Path(__file__).parent / "consumer", "-B", build, "-GNinja", f"-DCMAKE_PREFIX_PATH={root}/usr"
        )
        run("cmake", "--build", build)
        self.assertEqual(run(build / "consumer", server.grpc, BLOCK_KEY, BLOCK_BLOB), BLOCK_HASH + "\n")

    def test_the_tarball_verifies_a_block_with_its_own_libraries(self) -> None:
        folder = self.pack("TGZ")
        (tarball,) = folder.glob("rxhash-*.tar.gz")
        run("tar", "--extract", "--file", tarball, "--directory", folder)
        root = folder / tarball.name.removesuffix(".tar.gz")
        self.assertTrue((root / "lib/cmake/rxhash/rxhashConfig.cmake").is_file())

        for program in (root / "bin/rxhashd", root / "bin/rxhash"):
            self.assertNotIn(".symtab", run("readelf", "--sections", program))
            libraries = [line.split() for line in run("ldd", program).splitlines() if " => " in line]
            outside = {name.split(".")[0] for name, _, path, *_ in libraries if not path.startswith(str(root))}
            self.assertLessEqual(outside, {"libc", "libm", "libpthread", "libresolv", "libgcc_s", "libstdc++"})
        with serve(programs=root / "bin") as server:
            self.verify_block(root / "bin", server.grpc)
