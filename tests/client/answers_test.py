"""An answer that does not fit its request fails the call, and nothing of it is printed."""

import unittest

from client_support import read_table, rxhash
from deploy_support import ROOT
from google.protobuf.message import Message
from rxhash.v1 import rxhash_pb2 as api
from stand_in_server import StandInServer, commitment_to

ROW = ("--key=ab", "--input=cd")
NONCES = ("nonces", "--key=ab", f"--input={'00' * 76}", "--first=5", "--count=1")


class AnswersTest(unittest.TestCase):
    def setUp(self) -> None:
        self.server = self.enterContext(StandInServer())

    def refused(self, cause: str, *arguments: str, **changes: object) -> None:
        """`changes` are made to the first result."""

        def tamper(response: Message) -> None:
            for name in changes:
                response.results[0].ClearField(name)
            response.results[0].MergeFrom(type(response.results[0])(**changes))

        if changes:
            self.server.tamper = tamper
        with self.subTest(cause, arguments=arguments):
            run = rxhash(self.server.address, *arguments, status=2)
            self.assertEqual(run.stdout, "")
            self.assertIn(cause, run.stderr)

    def test_a_hash_has_32_bytes_and_its_own_commitment(self) -> None:
        self.assertEqual(len(rxhash(self.server.address, "hash", *ROW, "--commitment").rows[0]), 2)
        self.refused("hash is missing", "hash", *ROW, hash=b"")
        self.refused("not 32 bytes", "hash", *ROW, hash=bytes(31))
        self.refused("commitment is not", "hash", *ROW, "--commitment", commitment=b"")
        self.refused("commitment is not", "hash", *ROW, "--commitment", commitment=bytes(32))
        self.server.tamper = lambda response: response.ClearField("results")
        self.refused("1 items with 0 results", "hash", *ROW)

    def test_a_verdict_follows_from_its_hash(self) -> None:
        verify = ("verify", *ROW, "--difficulty=1000")
        self.refused("hash is missing", *verify, hash=b"")
        self.refused("hash is missing", *verify, hash=b"", verdict=api.VERDICT_LOW_DIFFICULTY)
        self.refused("gives VERDICT_LOW_DIFFICULTY", *verify, hash=b"\xff" * 32, reached_difficulty="1")
        self.refused("gives VERDICT_LOW_DIFFICULTY", *verify, "--algorithm=own/x", hash=b"\xff" * 32)
        for verdict in (api.VERDICT_UNSPECIFIED, api.VERDICT_LOW_DIFFICULTY, api.VERDICT_HASH_MISMATCH, 9):
            self.refused("gives VERDICT_VALID", *verify, verdict=verdict)
        self.refused("gives VERDICT_HASH_MISMATCH", *verify, f"--claimed-hash={'00' * 32}", verdict=api.VERDICT_VALID)
        self.refused("difficulty reached", *verify, reached_difficulty="1000")
        self.refused("both an error and a verdict", *verify, error={"message": "x"})

    def test_a_target_is_met_to_the_last_bit(self) -> None:
        target = 0x80 << 232
        flags = ("verify", *ROW, f"--target={target:064x}")
        self.refused("gives VERDICT_LOW_DIFFICULTY", *flags, hash=(target + 1).to_bytes(32, "little"))
        self.refused("gives VERDICT_VALID", *flags, hash=target.to_bytes(32, "little"), verdict=2)

    def test_the_block_flag_follows_from_the_hash(self) -> None:
        verify = ("verify", *ROW, "--difficulty=1")
        self.refused("block difficulty", *verify, meets_block_difficulty=True)
        self.refused("block difficulty", *verify, f"--block-difficulty={2**100}", meets_block_difficulty=True)
        self.refused("block difficulty", *verify, "--block-difficulty=1", meets_block_difficulty=False)

    def test_version_2_is_judged_by_its_commitment(self) -> None:
        verify = ("verify", *ROW, "--algorithm=rx/2")
        self.refused("commitment is not", *verify, "--difficulty=1", commitment=bytes(32))
        easy = {"hash": bytes(32), "commitment": commitment_to(b"\xcd", bytes(32)), "verdict": api.VERDICT_VALID}
        self.refused("gives VERDICT_LOW_DIFFICULTY", *verify, f"--difficulty={2**64}", **easy)
        claim = f"--claimed-hash={'00' * 32}"
        self.refused("without having hashed", *verify, claim, hash=b"", verdict=api.VERDICT_LOW_DIFFICULTY)
        run = rxhash(self.server.address, *verify, claim, f"--difficulty={2**64}", status=1)
        self.assertEqual(run.firsts, ["low_difficulty"])

    def test_a_whole_block_is_the_one_that_was_sent(self) -> None:
        block = read_table(ROOT / "docs/examples/blocks.tsv")[1]["block"]
        self.refused("another block", "verify", "--key=ab", "--difficulty=1", f"--block={block}")
        self.refused("cannot read", "verify", "--key=ab", "--difficulty=1", "--block=00")

    def test_a_range_of_nonces_is_whole_and_in_order(self) -> None:
        self.refused("misses the difficulty", *NONCES, f"--difficulty={2**64}")
        self.refused("commitment is not", *NONCES, "--commitment", commitment=bytes(32))
        self.refused("hash is missing", *NONCES, hash=b"")
        self.refused("out of range", *NONCES, nonce=4)
        self.refused("out of range", *NONCES, nonce=6)
        self.server.tamper = lambda response: response.results.add(nonce=5, hash=bytes(32))
        self.refused("repeated", *NONCES)
        self.server.tamper = lambda response: response.ClearField("results")
        self.refused("left out", *NONCES)
        self.server.tamper = lambda response: setattr(response, "next_nonce", 7)
        self.refused("past the end", *NONCES)
