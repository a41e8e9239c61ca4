"""Shares and blocks as pools and nodes write them, through rxhash and a real rxhashd."""

import hashlib
import json
import os
import unittest
from pathlib import Path
from typing import ClassVar

from client_support import Run, read_table, rxhash
from deploy_support import BLOCK_BLOB, BLOCK_DIFFICULTY, BLOCK_HASH, BLOCK_KEY, ROOT, serve

BLOCK = read_table(ROOT / "docs/examples/blocks.tsv")[1]["block"]
NONCE = BLOCK_BLOB[78:86]
NONCE_NUMBER = int.from_bytes(bytes.fromhex(NONCE), "little")
PUBLIC_DATA = os.environ.get("RXHASH_TEST_DATA")


def with_nonce(blob: str, nonce: str) -> str:
    return blob[:78] + nonce + blob[86:]


class SharesTest(unittest.TestCase):
    server: ClassVar[str]

    @classmethod
    def setUpClass(cls) -> None:
        cls.server = cls.enterClassContext(serve("--self-test=false")).grpc

    def verify(self, status: int = 0, /, **fields: object) -> Run:
        """One row, which must fare the same as a table and as JSON."""
        row = {"seed_hash": BLOCK_KEY} | fields
        table = ",".join(row) + "\n" + ",".join(map(str, row.values())) + "\n"
        runs = [rxhash(self.server, "verify", "--file=-", stdin=t, status=status) for t in (table, json.dumps(row))]
        self.assertEqual(runs[0].firsts, runs[1].firsts)
        return runs[0]

    def test_a_stratum_share_has_its_nonce_put_in(self) -> None:
        for job in (with_nonce(BLOCK_BLOB, "00000000"), with_nonce(BLOCK_BLOB, "000000ab"), BLOCK_BLOB):
            run = self.verify(blob=job, nonce=NONCE, target="b88d0600", result=BLOCK_HASH)
            self.assertEqual(run.rows[0][:2], ["valid", BLOCK_HASH])
        self.assertEqual(
            self.verify(1, blob=BLOCK_BLOB, nonce="0000000a", target="01000000").firsts, ["low_difficulty"]
        )
        self.assertIn("nonce is neither", self.verify(2, blob=BLOCK_BLOB, nonce="abc", target="b88d0600").stdout)

    def test_a_false_claim_is_caught_under_each_name(self) -> None:
        for name in ("claimed_hash", "result", "pow_hash"):
            claims = {"claimed_hash": BLOCK_HASH} | {name: "00" * 32}
            self.assertEqual(self.verify(1, input=BLOCK_BLOB, difficulty=1, **claims).firsts, ["hash_mismatch"])
        self.verify(1, input=BLOCK_BLOB, difficulty=1, result="accepted", Result="00" * 32)
        self.assertIn("is not a hash", self.verify(input=BLOCK_BLOB, difficulty=1, result="accepted").stderr)
        self.assertIn("not 64 hex", self.verify(2, input=BLOCK_BLOB, difficulty=1, result=BLOCK_HASH[1:]).stdout)

    def test_the_hash_and_commitment_of_version_2_may_trade_places(self) -> None:
        flags = ("--algorithm=rx/v2", "--key", BLOCK_KEY, "--input", BLOCK_BLOB)
        digest = rxhash(self.server, "hash", *flags).firsts[0]
        commitment = hashlib.blake2b(bytes.fromhex(BLOCK_BLOB + digest), digest_size=32).hexdigest()
        for result, other, status in ((commitment, digest, 0), (digest, commitment, 0), (commitment, BLOCK_HASH, 1)):
            self.verify(status, algo="rx/2", blob=BLOCK_BLOB, target="ffffffff", result=result, commitment=other)

    def test_only_a_true_claim_settles_an_input_with_another_nonce(self) -> None:
        row = {"input": with_nonce(BLOCK_BLOB, "11111111"), "nonce": NONCE, "difficulty": BLOCK_DIFFICULTY}
        self.assertIn("another nonce", self.verify(2, **row).stdout)
        self.assertIn("another nonce", self.verify(2, **row, result="00" * 32).stdout)
        self.assertEqual(self.verify(**row, result=BLOCK_HASH).rows[0][:2], ["valid", BLOCK_HASH])
        self.verify(2, input=BLOCK_BLOB, nonce="1111111a", difficulty=BLOCK_DIFFICULTY)

    def test_a_commitment_is_checked_under_any_algorithm(self) -> None:
        commitment = hashlib.blake2b(bytes.fromhex(BLOCK_BLOB + BLOCK_HASH), digest_size=32).hexdigest()
        self.verify(input=BLOCK_BLOB, difficulty=1, commitment=commitment)
        self.assertIn("rx/2", self.verify(2, input=BLOCK_BLOB, difficulty=1, commitment=BLOCK_HASH).stdout)

    @unittest.skipUnless(PUBLIC_DATA, "RXHASH_TEST_DATA does not name the folder of public vectors")
    def test_p2pools_shares_are_valid_until_their_nonce_changes(self) -> None:
        path = Path(PUBLIC_DATA or "") / "p2pool_shares.tsv"
        rows, text = read_table(path), path.read_text()
        if "RXHASH_TEST_FULL" not in os.environ:
            rows = [row for row in rows if row["seed_hash"] == rows[0]["seed_hash"]][:2400:100]
            text = "".join("\t".join(line) + "\n" for line in [list(rows[0]), *(row.values() for row in rows)])
        answers = rxhash(self.server, "verify", "--file=-", "--keep=miner", "--json", stdin=text).objects
        self.assertEqual([(a["kept"]["miner"], a["verdict"]) for a in answers], [(r["miner"], "valid") for r in rows])
        spoiled = [row | {"hashing_blob": with_nonce(row["hashing_blob"], "0badf00d")} for row in rows[:4]]
        run = rxhash(self.server, "verify", "--file=-", stdin=json.dumps(spoiled), status=1)
        self.assertEqual(run.firsts, ["low_difficulty"] * 4)

    def test_monerods_replies_and_its_decimal_nonce(self) -> None:
        header = {"difficulty": int(BLOCK_DIFFICULTY), "difficulty_top64": 0, "nonce": NONCE_NUMBER, "pow_hash": ""}
        reply = json.dumps({"id": 0, "result": {"blob": BLOCK, "block_header": header, "tx_hashes": []}}, indent=2)
        (answer,) = rxhash(self.server, "verify", "--file=-", "--key", BLOCK_KEY, "--json", stdin=reply).objects
        self.assertEqual((answer["verdict"], answer["height"]), ("valid", 3_000_000))
        self.assertEqual(rxhash(self.server, "hash", "--file=-", "--key", BLOCK_KEY, stdin=reply).firsts, [BLOCK_HASH])
        template = {"blocktemplate_blob": with_nonce(BLOCK, "00000000"), "difficulty": BLOCK_DIFFICULTY}
        self.assertEqual(self.verify(1, **template).firsts, ["low_difficulty"])
        self.assertEqual(self.verify(0, nonce=NONCE_NUMBER, **template).firsts, ["valid"])
        self.assertEqual(self.verify(1, blob=BLOCK, difficulty=20, difficulty_top64=1).firsts, ["low_difficulty"])

    def test_saved_requests_to_monerod(self) -> None:
        requests = [{"method": name, "params": [BLOCK]} for name in ("submit_block", "submitblock")]
        text = "\n".join(map(json.dumps, [*requests, {"method": "calc_pow", "params": {"block_blob": BLOCK_BLOB}}]))
        flags = ("--file=-", "--key", BLOCK_KEY)
        run = rxhash(self.server, "verify", *flags, "--difficulty", BLOCK_DIFFICULTY, stdin=text)
        self.assertEqual([row[:2] for row in run.rows], [["valid", BLOCK_HASH]] * 3)
        self.assertEqual(rxhash(self.server, "hash", *flags, stdin=text).firsts, [BLOCK_HASH] * 3)

    def test_a_likely_slip_gets_a_hint(self) -> None:
        self.assertIn("is a whole block", self.verify(1, input=BLOCK, difficulty=BLOCK_DIFFICULTY).stderr)
        backwards = bytes.fromhex(BLOCK_HASH)[::-1].hex()
        self.assertIn("reverse order", self.verify(1, input=BLOCK_BLOB, difficulty=1, result=backwards).stderr)
        flags = ("--key-text=test key 000", "--input-text=This is a test", "--claimed-hash")
        rxhash(self.server, "verify", *flags, "639183aae1bf4c9a35884cb46b09cad9175f04efd7684e7262a0ac1c2f0b4e3f")
        self.assertIn("not 32 bytes", rxhash(self.server, "verify", *flags, BLOCK_HASH, status=1).stderr)
        early = BLOCK_BLOB[:4] + "01" + BLOCK_BLOB[14:]
        run = rxhash(self.server, "nonces", "--key", BLOCK_KEY, "--input", early, "--first=0x10", "--count=1")
        self.assertEqual((run.firsts, "--nonce-offset 35" in run.stderr), (["16"], True))
        with_16 = early[:70] + "10000000" + early[78:]
        self.assertEqual(rxhash(self.server, "hash", "--key", BLOCK_KEY, "--input", with_16).firsts, [run.rows[0][1]])
        run = rxhash(self.server, "nonces", "--key", BLOCK_KEY, "--input", BLOCK, "--count=1", status=2)
        self.assertIn("is a whole block", run.stderr)

    @unittest.skipUnless(PUBLIC_DATA, "RXHASH_TEST_DATA does not name the folder of public vectors")
    def test_another_chains_block_is_unsupported(self) -> None:
        for row in read_table(Path(PUBLIC_DATA or "") / "other_chains_blocks.tsv"):
            flags = ("--key", BLOCK_KEY, "--block", row["block"], "--difficulty=1", "--json")
            (answer,) = rxhash(self.server, "verify", *flags, status=2).objects
            self.assertEqual(answer["reason"], "unsupported_block", row["name"])
            self.assertRegex(answer["error"], "unsupported.*send its hashing blob")
