"""What the tests of packages and deployment files share."""

import contextlib
import os
import shutil
import subprocess
import tempfile
import unittest
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

ROOT = Path(__file__).resolve().parents[2]
DEPLOY = ROOT / "deploy"
BUILD = Path(os.environ.get("RXHASH_BUILD_DIR", ROOT / "build"))
BIN = BUILD / "bin"

CHART = DEPLOY / "helm/rxhash"
EVERY_CHART_FEATURE = (
    "gpu.count=2,gpu.runtimeClassName=nvidia,gpu.exitOnLoss=true,http.enabled=true,networkPolicy.enabled=true,"
    "serviceMonitor.enabled=true,prometheusRule.enabled=true,dashboard.enabled=true,"
    "tls.existingSecret=certificate,tls.requireClientCertificate=true,tokens.existingSecret=passwords,"
    "service.ipFamilyPolicy=RequireDualStack,extraArgs={--gpu-memory=20GiB},"
    "extraEnv[0].name=RXHASH_MODE,extraEnv[0].value=fast,json.enabled=true,pool.enabled=true,allowInsecure=true,"
    "follow.node=http://monerod:18089,follow.loginSecret=node,follow.tls.existingSecret=follower"
)

# Block 3,000,000 of Monero's main chain.
BLOCK_KEY = "3c512c1a6e8210e985b47e855eaf93af952abb61b9bd032872a376910ba7d448"
BLOCK_BLOB = (
    "1010dea6caa906cc64d29f62794dbb5309732f74447d88389198cfbf86a499bd5b4b5347bc43ae2b800031"
    "3cc88694451e92299e5283b2c51985e5c0d31b8d910f53d9a8b167a24e7bdf0626"
)
BLOCK_DIFFICULTY = "308739704685"
BLOCK_HASH = "309e84a7d1175490a14cf722f8f3862b3adda4fff904a5d72175ec0100000000"
VERIFY_BLOCK = ("verify", "--key", BLOCK_KEY, "--input", BLOCK_BLOB, "--difficulty", BLOCK_DIFFICULTY)

SMALL_SERVER = ("--listen=127.0.0.1:0", "--metrics-listen=127.0.0.1:0", "--backend=cpu", "--mode=light")

Test = TypeVar("Test", bound=Callable[..., object])


def needs(program: str) -> Callable[[Test], Test]:
    return unittest.skipUnless(shutil.which(program), f"{program} is not installed")


def scratch_folder(test: unittest.TestCase) -> Path:
    """A folder outside the checkout that lasts as long as the test."""
    return Path(test.enterContext(tempfile.TemporaryDirectory(prefix="rxhash-")))


def run(*command: str | Path, status: int = 0, stdin: str = "", cwd: Path | None = None) -> str:
    """Returns standard output, or standard error too if a failure is expected. Any other status fails the test."""
    result = subprocess.run(command, input=stdin, cwd=cwd, capture_output=True, text=True, check=False)
    if result.returncode != status:
        raise AssertionError(f"{command} gave status {result.returncode}:\n{result.stdout}{result.stderr}")
    return result.stdout + (result.stderr if status else "")


@contextlib.contextmanager
def background(*command: str | Path, stderr: int | None = None) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


def read_until(process: subprocess.Popen[str], text: str) -> list[str]:
    """The lines of the process's output, up to and with the first that holds `text`."""
    assert process.stdout
    lines = []
    for line in process.stdout:
        lines.append(line.rstrip("\n"))
        if text in line:
            return lines
    raise AssertionError(f"{process.args!r} ended without printing {text!r}:\n" + "\n".join(lines))


@dataclass
class Addresses:
    grpc: str
    metrics: str
    http: str = ""
    pool: str = ""
    pid: int = 0


@contextlib.contextmanager
def serve(*arguments: str | Path, programs: Path = BIN) -> Iterator[Addresses]:
    """Runs rxhashd on the CPU, on free ports of loopback."""
    with background(programs / "rxhashd", *SMALL_SERVER, "--log-level=warning", *arguments) as process:
        yield Addresses(pid=process.pid, **dict(line.split() for line in read_until(process, "ready")[:-1]))
