"""The Python and npm packages, made from the test build and installed as a user would: elsewhere, with no compiler."""

import atexit
import functools
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from deploy_support import BUILD, ROOT, run

HERE = Path(__file__).resolve().parent


@functools.cache
def _workspace() -> str:
    folder = tempfile.mkdtemp(prefix="rxhash-")
    atexit.register(shutil.rmtree, folder)
    return folder


@functools.cache
def package(kind: str) -> Path:
    return Path(run(sys.executable, "-B", ROOT / "client/bindings/packager.py", kind, BUILD, _workspace()).strip())


class Home:
    """A folder outside the checkout. Its commands see no settings of the tests, and only `programs` on the path."""

    def __init__(self, name: str, *programs: str) -> None:
        self.folder = Path(_workspace(), name)
        path = self.folder / "path"
        path.mkdir(parents=True)
        for program in programs:
            (path / program).symlink_to(shutil.which(program) or program)
        hidden = ("RXHASH_", "PYTHON", "LD_", "NODE_PATH")
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith(hidden)}
        self.environment["PATH"] = str(path)
        self.interpreter: list[str | Path] = []

    def run(self, *command: str | Path, quiet: bool = False) -> str:
        """Gives standard output. A failure fails the test, and so does any complaint if it is to be `quiet`."""
        result = subprocess.run(command, cwd=self.folder, env=self.environment, capture_output=True, text=True)
        if result.returncode != 0 or (quiet and result.stderr):
            raise AssertionError(f"{command} gave status {result.returncode}:\n{result.stdout}{result.stderr}")
        return result.stdout

    def command(self, script: Path, *arguments: str | Path) -> list[str | Path]:
        """That runs a copy of the script, which therefore finds only the installed package."""
        return [*self.interpreter, shutil.copy(script, self.folder), *arguments]

    def run_script(self, script: Path, *arguments: str | Path) -> str:
        return self.run(*self.command(script, *arguments), quiet=True)


def install_with_pip(home: Home, source: str | Path, python: str = sys.executable, with_grpc: bool = True) -> Home:
    """The system's packages stand in for those of the extra `client`."""
    home.run(python, "-m", "venv", "--without-pip", *(["--system-site-packages"] if with_grpc else []), "venv")
    home.interpreter = [home.folder / "venv/bin/python", "-B"]
    pip = (python, "-m", "pip", "--isolated", "--python", home.interpreter[0])
    home.run(*pip, "install", "--no-index", "--no-cache-dir", "--no-compile", "--quiet", source)
    return home


def install_with_npm(home: Home, source: str | Path) -> Home:
    (home.folder / "package.json").write_text('{"private": true}')
    home.run("npm", "install", "--prefer-offline", "--no-audit", "--no-fund", source)
    home.interpreter = ["node"]
    return home


@functools.cache
def python_home() -> Home:
    return install_with_pip(Home("python"), f"{package('wheel')}[client]")


@functools.cache
def node_home() -> Home:
    if not shutil.which("npm") or not (BUILD / "client/bindings/rxhash.node").exists():
        raise unittest.SkipTest("npm, or Node.js's headers, are not installed")
    if int(run("node", "--print", "parseInt(process.versions.node)")) < 20:
        raise unittest.SkipTest("Node.js is older than 20")
    return install_with_npm(Home("node", "node", "npm", "sh"), package("npm"))
