"""Makes the Python wheel, the source archive and the npm tarball.

    packager.py wheel|source|npm BUILD OUT    from a folder in which CMake has built the target rxhash_bindings
    packager.py npm-prepare                   what npm runs when it installs from a git URL

It is also the build back end that pyproject.toml names. It needs only Python's own library, so pip can install from a
checkout without downloading a build tool. Run by pip or npm, it builds the library first.
"""

import base64
import gzip
import hashlib
import io
import json
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platform_tag import tag_of

ROOT = Path(__file__).resolve().parents[2]
VERSION = (ROOT / "VERSION").read_text().strip()
MANIFEST = json.loads((ROOT / "package.json").read_text())
TIME = 315532800  # Of every file in an archive, so that the same files give the same bytes. A zip has none before 1980.

METADATA = f"""\
Metadata-Version: 2.2
Name: rxhash
Version: {VERSION}
Summary: {MANIFEST["description"]}
License: {MANIFEST["license"]}
Classifier: Operating System :: POSIX :: Linux
Classifier: Typing :: Typed
Requires-Python: >=3.10
Provides-Extra: client
Requires-Dist: grpcio>=1.51; extra == "client"
Requires-Dist: protobuf>=4.21; extra == "client"
"""

Files = dict[str, bytes]  # By their paths in an archive.


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True, stdout=sys.stderr)


@contextmanager
def new_build() -> Iterator[Path]:
    """The variable CMAKE_ARGS may hold further options, such as -DRXHASH_CUDA=OFF."""
    with tempfile.TemporaryDirectory(prefix="build-", dir=ROOT) as folder:
        options = ["-DRXHASH_BINDINGS_ONLY=ON", "-DRXHASH_OPENCL=OFF", "-DCMAKE_UNITY_BUILD=ON"]
        options += shlex.split(os.environ.get("CMAKE_ARGS", ""))
        run("cmake", "-S", ROOT, "-B", folder, "-GNinja", "--log-level=NOTICE", *options)
        jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or str(len(os.sched_getaffinity(0)))
        run("cmake", "--build", folder, "--parallel", jobs, "--target", "rxhash_bindings")
        yield Path(folder)


def native_files(build: Path, *own: str) -> tuple[Files, str]:
    """The folder native/ of a package, which has librxhash and the files that are named, and its platform tag."""
    with tempfile.TemporaryDirectory(prefix="rxhash-") as prefix:
        command = ["cmake", "--install", str(build), "--component", "bindings", "--prefix", prefix, "--strip"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        folder = Path(prefix, "lib")
        paths = [folder / name for name in ("librxhash.so.0", *own)] + sorted(folder.glob("rxhash/*"))
        for path in paths:
            if not path.exists():
                sys.exit(f"{path.name} was not built. The npm package needs Node.js's headers (libnode-dev).")
        files = {str(path.relative_to(folder)): path.read_bytes() for path in paths}
        tag = tag_of([path for path in paths if path.suffix != ".binpb"])
    return files | {"NOTICE": (ROOT / "client/bindings/NOTICE").read_bytes()}, tag


def write_tarball(path: Path, files: Files, programs: frozenset[str] = frozenset()) -> Path:
    with gzip.GzipFile(path, "wb", 6, mtime=TIME) as packed, tarfile.open(fileobj=packed, mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mtime, entry.mode = len(content), TIME, 0o755 if name in programs else 0o644
            archive.addfile(entry, io.BytesIO(content))
    return path


def make_wheel(build: Path, out: Path) -> Path:
    native, platform_tag = native_files(build, "librxhash_proofs.so", "rxhash.binpb")
    tag, info = f"py3-none-{platform_tag}", f"rxhash-{VERSION}.dist-info"
    source = ROOT / "client/python/rxhash"
    files = {f"rxhash/{path.name}": path.read_bytes() for path in (*sorted(source.glob("*.py")), source / "py.typed")}
    files |= {f"rxhash/native/{name}": content for name, content in native.items()}
    files[f"{info}/LICENSE"] = (ROOT / "LICENSE").read_bytes()
    files[f"{info}/METADATA"] = METADATA.encode()
    files[f"{info}/WHEEL"] = f"Wheel-Version: 1.0\nGenerator: rxhash\nRoot-Is-Purelib: false\nTag: {tag}\n".encode()
    record = ""
    for name, content in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
        record += f"{name},sha256={digest},{len(content)}\n"
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()

    path = out / f"rxhash-{VERSION}-{tag}.whl"
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return path


def make_source(out: Path) -> Path:
    """The whole project as git knows it, which pip can install too."""
    if (ROOT / "PKG-INFO").exists():
        sys.exit("This is a source archive already. Make one from a git checkout.")
    names = subprocess.run(["git", "ls-files", "-z"], cwd=ROOT, check=True, capture_output=True, text=True).stdout
    top = f"rxhash-{VERSION}"
    paths = {f"{top}/{name}": ROOT / name for name in names.split("\0") if (ROOT / name).is_file()}
    files = {name: path.read_bytes() for name, path in paths.items()} | {f"{top}/PKG-INFO": METADATA.encode()}
    programs = frozenset(name for name, path in paths.items() if path.stat().st_mode & 0o100)
    return write_tarball(out / f"{top}.tar.gz", files, programs)


def make_npm_tarball(build: Path, out: Path) -> Path:
    native, _ = native_files(build, "rxhash.node")
    manifest = {"name": "rxhash", "version": VERSION} | MANIFEST
    manifest |= {"cpu": [{"x86_64": "x64", "aarch64": "arm64"}[platform.machine()]], "libc": ["glibc"]}
    for development_only in ("scripts", "devDependencies", "prettier"):
        del manifest[development_only]
    paths = [path for pattern in (*MANIFEST["files"], "LICENSE") for path in sorted(ROOT.glob(pattern))]
    files = {str(path.relative_to(ROOT)): path.read_bytes() for path in paths if path.is_file()}
    files |= {f"client/node/native/{name}": content for name, content in native.items()}
    files["package.json"] = (json.dumps(manifest, indent=2) + "\n").encode()
    return write_tarball(out / f"rxhash-{VERSION}.tgz", {f"package/{name}": it for name, it in files.items()})


def prepare_for_npm() -> None:
    """Completes npm's own clone of the repository, which npm then packs."""
    with new_build() as build:
        native, _ = native_files(build, "rxhash.node")
    folder = ROOT / "client/node/native"
    shutil.rmtree(folder, ignore_errors=True)
    for name, content in native.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    (ROOT / "package.json").write_text(json.dumps(MANIFEST | {"version": VERSION}, indent=2) + "\n")


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    with new_build() as build:
        return make_wheel(build, Path(wheel_directory)).name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    return make_source(Path(sdist_directory)).name


def main() -> None:
    match sys.argv[1:]:
        case ["wheel", build, out]:
            print(make_wheel(Path(build), Path(out)))
        case ["source", _, out]:
            print(make_source(Path(out)))
        case ["npm", build, out]:
            print(make_npm_tarball(Path(build), Path(out)))
        case ["npm-prepare"]:
            prepare_for_npm()
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
