"""A real monerod on a private chain."""

import contextlib
import json
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from client_support import ENVIRONMENT, free_ports

Json: TypeAlias = Any

# The address of Monero's general fund. Any well-formed one would do.
WALLET = "44AFFq5kSiGBoZ4NMDwYtN18obc8AemS33DBLWs3H7otXft3XjrpDtQGv7SqSsaBYBb98uNbr2VBBEt7f2wfn3RVGQBEP3A"
LOGIN = "auditor:pass:word"
EPOCH_LAG = 4


@dataclass
class Monerod:
    url: str
    restricted_url: str
    login: str
    folder: Path
    process: "subprocess.Popen[bytes]"

    def call(self, method: str, params: object = None) -> Json:
        body = json.dumps({"jsonrpc": "2.0", "id": "0", "method": method, "params": params or {}})
        # curl, since the login holds for one connection and urllib makes a new one for each request.
        login = ["--digest", "--user", self.login] if self.login else []
        command = ["curl", "--silent", "--noproxy", "*", *login, "--data", body, f"{self.url}/json_rpc"]
        answer = json.loads(subprocess.check_output(command))
        if "error" in answer:
            raise AssertionError(f"{method}: {answer['error']}")
        return answer["result"]


@contextlib.contextmanager
def monerod(
    difficulty: int,
    login: str = "",
    epoch_blocks: int = 2048,
    folder: Path | None = None,
    p2p: tuple[int, int] | None = None,
    environment: dict[str, str] | None = None,
    rpc_port: int = 0,
    tls: bool = False,
) -> Iterator[Monerod]:
    """It listens on loopback. A difficulty of 0 means Monero's rule. It keeps `folder`'s chain.

    It calls no one, unless `p2p` gives its own port and that of its one peer on loopback. With `tls`, its RPC ports
    also speak https, with a certificate that it makes for itself.
    """
    unused, rpc, restricted = free_ports(3)
    rpc = rpc_port or rpc
    epochs = (
        {"SEEDHASH_EPOCH_BLOCKS": str(epoch_blocks), "SEEDHASH_EPOCH_LAG": str(EPOCH_LAG)}
        if epoch_blocks < 2048
        else {}
    )
    with tempfile.TemporaryDirectory(prefix="rxhash-") as scratch:
        folder = folder or Path(scratch)
        config = folder / "empty.conf"
        config.touch()
        flags = f"""--regtest --fixed-difficulty={difficulty} --no-igd --no-zmq --check-updates=disabled
            --disable-dns-checkpoints --non-interactive --p2p-bind-ip=127.0.0.1
            --p2p-bind-port={p2p[0] if p2p else unused}
            --rpc-bind-ip=127.0.0.1 --rpc-bind-port={rpc} --rpc-restricted-bind-ip=127.0.0.1
            --rpc-restricted-bind-port={restricted} --keep-fakechain --max-concurrency=1""".split()
        flags += [f"--config-file={config}", f"--data-dir={folder}", f"--log-file={folder}/log"]
        flags += [f"--rpc-ssl={'autodetect' if tls else 'disabled'}"]
        flags += [f"--rpc-login={login}"] if login else []
        flags += [f"--add-exclusive-node=127.0.0.1:{p2p[1]}", "--max-connections-per-ip=2"] if p2p else ["--offline"]
        variables = ENVIRONMENT | epochs | (environment or {})
        with subprocess.Popen(["monerod", *flags], env=variables, stdout=subprocess.DEVNULL) as process:
            try:
                node = Monerod(f"http://127.0.0.1:{rpc}", f"http://127.0.0.1:{restricted}", login, folder, process)
                while not _is_ready(node, alone=not p2p):
                    assert process.poll() is None, Path(folder, "log").read_text()
                    time.sleep(0.2)
                yield node
            finally:
                process.kill()


def _is_ready(node: Monerod, alone: bool) -> bool:
    try:
        return bool(node.call("get_info")["synchronized"]) or not alone
    except subprocess.CalledProcessError:
        return False
