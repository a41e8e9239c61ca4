"""What the tests of verify-chain on a generated chain share."""

import subprocess
import unittest
from pathlib import Path
from typing import Any

from client_support import ENVIRONMENT, Run, command_line, rxhash
from deploy_support import BIN, run, scratch_folder
from rxhash.v1 import rxhash_pb2 as api
from stand_in_server import StandInServer

TIP = 2500
EPOCH = 256
EPOCHS = (f"--epoch-blocks={EPOCH}", "--epoch-lag=8")
PREVIOUS_ID = slice(7, 39)  # In a generated block, and in its hashing blob. The nonce follows.


def proof_count(server: StandInServer) -> int:
    return sum(len(request.items) for request in server.requests)


def records_of(export: Path) -> list[tuple[int, bytes]]:
    """The offset and the bytes of each block."""
    data, offset, records = export.read_bytes(), 1028, []
    while offset < len(data):
        end = offset + 4 + int.from_bytes(data[offset : offset + 4], "little")
        # Five varints follow the block. The first is a zero, and only a varint's last byte is below 128.
        block_end = [index for index in range(end - 40, end) if data[index] < 128][-5]
        records.append((offset + 4, data[offset + 4 : block_end]))
        offset = end
    return records


class ChainCase(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = scratch_folder(self)
        self.state = self.folder / "state.json"
        self.server = self.enterContext(StandInServer(full_batch_size=64))
        self.address = self.server.address
        self.made = self.make(TIP)

    def make(self, tip: int, *flags: str) -> dict[str, str]:
        """The stand-in server calls every proof valid, so the difficulty may rise."""
        places = (f"--data_dir={self.folder}", f"--export={self.folder}/raw")
        output = run(BIN / "chain_bench", "make", *places, f"--blocks={tip}", "--seconds_per_block=90", *flags)
        return dict(line.split() for line in output.splitlines())

    def arguments(self, *flags: object) -> tuple[object, ...]:
        return ("verify-chain", "--data-dir", self.folder, *EPOCHS, *flags)

    def audit(self, *flags: object, status: int = 0) -> Run:
        return rxhash(self.address, *self.arguments("--json", *flags), status=status)

    def start(self, *flags: object, prefix: tuple[str, ...] = (), **settings: Any) -> "subprocess.Popen[str]":  # noqa: ANN401
        command = [*prefix, *command_line(self.address, *self.arguments(*flags))]
        settings = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | settings
        process = self.enterContext(subprocess.Popen(command, env=ENVIRONMENT, text=True, **settings))
        self.addCleanup(process.kill)
        return process

    def falsify(self, *heights: int) -> None:
        """Has the server find that these blocks' proofs miss their difficulty, which must be above 1."""
        records = records_of(self.folder / "raw")
        parents = {records[height][1][PREVIOUS_ID] for height in heights}

        def judge(request: api.VerifyRequest, item: api.VerifyItem, result: api.VerifyResult) -> None:
            StandInServer._judge(self.server, request, item, result)
            if item.input[PREVIOUS_ID] in parents:
                result.hash, result.reached_difficulty, result.verdict = b"\xff" * 32, "1", api.VERDICT_LOW_DIFFICULTY

        self.server._judge = judge  # type: ignore[method-assign]
