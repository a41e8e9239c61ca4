"""Debian's monerod, unchanged, on our librandomx.so.0. Its counterpart runs on the system's."""

import json
import shutil
import subprocess
import tempfile
import time
import unittest
import urllib.request
from collections.abc import Callable
from pathlib import Path

from client_support import ENVIRONMENT, free_ports, rxhash
from deploy_support import needs, run, scratch_folder, serve
from monero_node import EPOCH_LAG, WALLET, Json, Monerod, monerod
from randomx_library import FULL_MEM, OURS

DIFFICULTY = 2
EPOCH_BLOCKS = 8
HEIGHT = 14  # The key changes at 13.
DROP_IN = {"LD_LIBRARY_PATH": str(OURS.parent)}
CACHE_MIB = 256


def wait_until(condition: Callable[[], object]) -> None:
    for _ in range(450):
        if condition():
            return
        time.sleep(0.2)
    raise AssertionError("the node never got there")


def top(node: Monerod) -> Json:
    return node.call("get_last_block_header")["block_header"]


def proofs(node: Monerod, last: int, first: int = 1) -> list[tuple[str, str]]:
    headers = node.call("get_block_headers_range", {"start_height": first, "end_height": last, "fill_pow_hash": True})
    return [(header["hash"], header["pow_hash"]) for header in headers["headers"]]


def post(node: Monerod, path: str, body: object) -> None:
    request = urllib.request.Request(f"{node.url}/{path}", json.dumps(body).encode())
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
        assert json.load(answer)["status"] == "OK"


@needs("monerod")
class DropInNodeTest(unittest.TestCase):
    folder: Path
    reference: Monerod
    proofs: list[tuple[str, str]]

    @classmethod
    def setUpClass(cls) -> None:
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory(prefix="rxhash-")))
        cls.reference = cls.enterClassContext(monerod(DIFFICULTY, epoch_blocks=EPOCH_BLOCKS, folder=cls.folder))
        cls.reference.call("generateblocks", {"wallet_address": WALLET, "amount_of_blocks": HEIGHT})
        cls.proofs = proofs(cls.reference, HEIGHT)
        exported = f"--output-file={cls.folder}/chain.raw"
        run("monero-blockchain-export", f"--data-dir={cls.folder}/fake", exported, cwd=cls.folder)

    def reference_hash(self, template: Json, blob: str) -> int:
        fields = {"major_version": 16, "height": template["height"], "seed_hash": template["seed_hash"]}
        return int.from_bytes(bytes.fromhex(self.reference.call("calc_pow", fields | {"block_blob": blob})), "little")

    def sync_reject_and_mine(self, environment: dict[str, str]) -> Monerod:
        copy = scratch_folder(self)
        shutil.copytree(self.folder / "fake", copy / "fake")
        theirs, ours, nobodys = free_ports(3)
        with monerod(DIFFICULTY, epoch_blocks=EPOCH_BLOCKS, folder=copy, p2p=(theirs, nobodys)):
            node = self.enterContext(
                monerod(DIFFICULTY, epoch_blocks=EPOCH_BLOCKS, p2p=(ours, theirs), environment=environment)
            )
            self.assertIn(str(OURS.resolve()), Path(f"/proc/{node.process.pid}/maps").read_text())
            wait_until(lambda: top(node)["height"] == HEIGHT and node.call("get_info")["synchronized"])
        self.assertEqual(proofs(node, HEIGHT), self.proofs)

        template = node.call("get_block_template", {"wallet_address": WALLET})
        for nonce in range(100):
            block, blob = (
                template[name][:78] + f"{nonce:08x}" + template[name][86:]
                for name in ("blocktemplate_blob", "blockhashing_blob")
            )
            if self.reference_hash(template, blob) * DIFFICULTY >> 256:
                break
        with self.assertRaisesRegex(AssertionError, "Block not accepted"):
            node.call("submit_block", [block])

        post(node, "start_mining", {"miner_address": WALLET, "threads_count": 1})
        wait_until(lambda: top(node)["height"] >= HEIGHT + 3)
        post(node, "stop_mining", {})
        with monerod(DIFFICULTY, epoch_blocks=EPOCH_BLOCKS, folder=copy) as judge:
            for height in range(HEIGHT + 1, HEIGHT + 4):
                judge.call("submit_block", [node.call("get_block", {"height": height})["blob"]])
            self.assertEqual(proofs(node, HEIGHT + 3, HEIGHT + 1), proofs(judge, HEIGHT + 3, HEIGHT + 1))
        return node

    def test_it_syncs_rejects_a_bad_block_and_mines(self) -> None:
        # It mines in light mode, since a dataset takes long to build.
        self.sync_reject_and_mine(DROP_IN | {"MONERO_RANDOMX_UMASK": str(FULL_MEM)})

    def test_it_does_the_same_through_a_server_with_no_cache_of_its_own(self) -> None:
        server = self.enterContext(serve())
        node = self.sync_reject_and_mine(
            DROP_IN | {"RXHASH_DROP_IN_SERVER": server.grpc, "RXHASH_CLIENT_TIMEOUT": "120"}
        )
        peak_kib = int(Path(f"/proc/{node.process.pid}/status").read_text().split("VmHWM:")[1].split()[0])
        self.assertLess(peak_kib >> 10, CACHE_MIB)
        self.assertGreaterEqual(len(rxhash(server.grpc, "keys", "--json").objects), 2)

    def imported_height(self, difficulty: int) -> int:
        folder = scratch_folder(self)
        flags = (
            f"--regtest --keep-fakechain --offline --disable-dns-checkpoints --fixed-difficulty={difficulty}".split()
        )
        files = [f"--data-dir={folder}", f"--input-file={self.folder}/chain.raw"]
        epochs = {"SEEDHASH_EPOCH_BLOCKS": str(EPOCH_BLOCKS), "SEEDHASH_EPOCH_LAG": str(EPOCH_LAG)}
        # Its exit status does not tell of a bad proof.
        command = ["monero-blockchain-import", *flags, *files]
        subprocess.run(command, env=ENVIRONMENT | DROP_IN | epochs, cwd=folder, capture_output=True, check=False)
        with monerod(DIFFICULTY, epoch_blocks=EPOCH_BLOCKS, folder=folder) as node:
            return int(top(node)["height"])

    def test_the_importer_takes_an_export_only_if_its_proofs_are_good(self) -> None:
        self.assertEqual(self.imported_height(DIFFICULTY), HEIGHT)
        self.assertEqual(self.imported_height(1 << 40), 0)
