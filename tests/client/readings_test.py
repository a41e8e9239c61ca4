"""A row that can be read in several ways is settled by its format, an option or its claim, or else is an error."""

import json
import unittest
from collections.abc import Mapping

from client_support import Run, rxhash
from deploy_support import BLOCK_BLOB
from stand_in_server import StandInServer, fake_hash

# Under the stand-in of these tests, the one good input reaches this difficulty, and any other reaches 1.
GOOD_WORK = 50
GOOD_HASH = (2**256 // GOOD_WORK - 1).to_bytes(32, "little")
PADDED_64 = f"{64:032x}"  # As decimal it is 40.


def monero(nonce: str) -> str:
    return BLOCK_BLOB[:78] + nonce + BLOCK_BLOB[86:]


def header(nonce: str, bits: str = "2001ffff") -> str:
    """Bitcoin's 80 bytes."""
    return "00000020" + bytes(range(1, 69)).hex() + bytes.fromhex(bits)[::-1].hex() + nonce


def tari(nonce: int) -> str:
    return f"000000{'ab' * 32}{nonce:016x}02{'00' * 32}"


def table(*rows: Mapping[str, object]) -> str:
    return "".join(",".join(map(str, line)) + "\n" for line in [list(rows[0]), *(row.values() for row in rows)])


def lines(*rows: Mapping[str, object]) -> str:
    return "\n".join(map(json.dumps, rows))


class OneGoodInput(StandInServer):
    good = b""

    def _hash_of_proof(self, data: bytes, digest: bytes, limit: int) -> bytes:
        return GOOD_HASH if data == self.good else digest[:31] + b"\xff"


class ReadingsTest(unittest.TestCase):
    def setUp(self) -> None:
        self.server = self.enterContext(OneGoodInput())

    def expect(self, good: str, text: str, *flags: str, gives: str, says: str = "") -> Run:
        self.server.good = bytes.fromhex(good)
        status = 2 if "error" in gives else 0 if set(gives.split()) == {"valid"} else 1
        run = rxhash(self.server.address, "verify", "--key=ab", "--file=-", *flags, stdin=text, status=status)
        self.assertEqual(run.firsts, gives.split(), run.stdout)
        self.assertIn(says, run.stdout)
        return run

    def test_a_nonce_of_eight_decimal_digits(self) -> None:
        as_hex, as_number = monero("12345678"), monero((12345678).to_bytes(4, "little").hex())
        row = {"blob": monero("00000000"), "nonce": "12345678", "difficulty": 10}
        for good in (as_hex, as_number):
            self.expect(good, table(row), gives="error", says="--form nonce=number")
            self.expect(good, table(row | {"result": GOOD_HASH.hex()}), gives="valid")
            self.expect(good, table(row | {"blob": good}), gives="valid")
        self.assertEqual(self.expect("", table(row), gives="low_difficulty").rows[0][1:3], ["-", "-"])
        self.expect(as_hex, table(row | {"result": "00" * 32}), gives="hash_mismatch")
        self.expect(as_hex, table(row), "--form=nonce=hex", gives="valid")
        self.expect(as_hex, table(row), "--form=nonce=number", gives="low_difficulty")
        self.expect(as_hex, lines(row, row | {"nonce": 12345678}), gives="valid low_difficulty")
        self.expect(as_number, lines(row | {"nonce": 12345678}, row), gives="valid low_difficulty")

    def test_a_column_keeps_the_form_of_its_other_rows(self) -> None:
        as_hex, as_number = monero("12345678"), monero((12345678).to_bytes(4, "little").hex())
        row = {"blob": monero("00000000"), "nonce": "12345678", "difficulty": 10}
        in_hex, in_decimal = row | {"nonce": "0000000a"}, row | {"nonce": "77"}
        self.expect(as_hex, table(row, row, in_hex, row), gives="valid valid low_difficulty valid")
        self.expect(as_number, table(row, in_decimal), gives="valid low_difficulty")
        self.expect(as_number, lines(row, in_decimal), gives="valid low_difficulty")
        self.expect(as_hex, table(in_hex, in_decimal, row), gives="low_difficulty low_difficulty error")
        joined = table(in_hex) + table({"difficulty": 10} | row)
        self.expect(as_hex, joined, gives="low_difficulty error")

    def test_hash_takes_no_guess(self) -> None:
        text = table({"blob": monero("00000000"), "nonce": "12345678"})
        command = (self.server.address, "hash", "--key=ab", "--file=-")
        self.assertIn("--form nonce=hex", rxhash(*command, stdin=text, status=2).stdout)
        expected = fake_hash(b"\xab", bytes.fromhex(monero("12345678"))).hex()
        self.assertEqual(rxhash(*command, "--form=nonce=hex", stdin=text).firsts, [expected])
        self.assertIn("nonce=number", rxhash(*command, "--form=nonce=octal", stdin=text, status=2).stderr)

    def test_a_nonce_that_also_occurs_elsewhere_is_still_put_in(self) -> None:
        for nonce in (BLOCK_BLOB[14:22], BLOCK_BLOB[-8:]):
            text = table({"input": monero("00000000"), "nonce": nonce, "difficulty": 10})
            self.expect(monero(nonce), text, gives="valid")
            self.expect(monero("00000000"), text, gives="low_difficulty")

    def test_a_finished_header_is_not_overwritten(self) -> None:
        finished = header("18be0000")
        overwritten = finished[:78] + "18be0000" + finished[86:]
        for name in ("blob", "input"):
            text = table(*({name: finished, "nonce": nonce, "difficulty": 10} for nonce in ("18be0000", 0xBE18)))
            self.expect(finished, text, gives="valid valid")
            self.expect(overwritten, text, gives="low_difficulty low_difficulty")
        for nonce in (38, 700_000_012, 2**52 + 38):
            self.expect(tari(nonce), lines({"blob": tari(nonce), "nonce": nonce, "difficulty": 10}), gives="valid")
        zcash = "04" * 108 + "cd" * 32
        self.expect(zcash, lines({"blob": zcash, "nonce": "cd" * 32, "difficulty": 10}), gives="valid")

    def test_another_chains_template_needs_its_offset(self) -> None:
        for nonce in ("18be0000", "0a0b0c0d"):  # The header has the second at byte 13.
            row = {"input": header("00000000"), "nonce": nonce, "difficulty": 10}
            self.expect(header("00000000"), table(row), gives="error", says="--nonce-offset")
            self.expect(header(nonce), table(row | {"result": GOOD_HASH.hex()}), gives="error", says="--nonce-offset")
            self.expect(header(nonce), table(row), "--nonce-offset=76", gives="valid")
            self.expect(header(nonce), table(row), "--nonce-offset=77", gives="error", says="ends before")

    def test_a_job_is_no_share(self) -> None:
        job = {"blob": monero("00000000"), "job_id": "1", "target": "ffffff3f"}
        for text in (table(job), lines({"method": "job", "params": job}), lines({"result": {"job": job}})):
            self.expect(monero("00000000"), text, gives="error", says="no share")
        share = {"input": monero("00000000"), "nonce": "", "difficulty": 10}
        self.expect(monero("00000000"), table(share), gives="error", says="nonce is missing")
        self.expect(monero("00000000"), table(job | {"nonce": "00000000"}), gives="valid")

    def test_compact_bits_are_no_stratum_target(self) -> None:
        for bits, verdict in (("2001ffff", "low_difficulty"), ("2007ffff", "valid")):  # Difficulties 128 and 32.
            good = header("01000000", bits)
            rows: list[dict[str, object]] = [{"target": bits}, {"target": bytes.fromhex(bits)[::-1].hex()}]
            rows += [{"bits": bits}, {"bits": int(bits, 16)}]
            for row in rows:
                self.expect(good, lines({"input": good} | row), gives=verdict)
        for good in (header("01000000", "1d00ffff"), BLOCK_BLOB):
            text = table({"input": good, "target": "2001ffff"})
            self.expect(good, text, gives="error", says="compact bits")
            self.expect(good, text, "--form=target=bits", gives="low_difficulty")
            self.expect(good, text, "--form=target=stratum", gives="valid")
        # A pool's target for difficulty 20, and for 33, which could also be bits.
        for difficulty, verdict in ((20, "valid"), (33, "valid"), (51, "low_difficulty")):
            target = ((2**32 - 1) // difficulty).to_bytes(4, "little").hex()
            self.expect(BLOCK_BLOB, table({"blob": BLOCK_BLOB, "target": target}), gives=verdict)

    def test_a_difficulty_beside_bits_or_a_target(self) -> None:
        good = header("01000000", "1d00ffff")
        for other in ({"bits": "1d00ffff"}, {"target": f"{0xFFFF << 208:064x}"}):
            self.expect(good, lines({"input": good, "difficulty": 1} | other), gives="low_difficulty")
            text = lines({"input": good, "difficulty": 20} | other)
            self.expect(good, text, gives="error", says="--form difficulty=bitcoin")
            self.expect(good, text, "--form=difficulty=number", gives="valid")
            self.expect(good, text, "--form=difficulty=bitcoin", gives="low_difficulty")
        rounded = {"input": good, "difficulty": 51, "target": ((2**32 - 1) // 49).to_bytes(4, "little").hex()}
        self.expect(good, table(rounded), gives="low_difficulty")

    def test_a_target_that_may_be_reversed(self) -> None:
        text = table({"input": "cd", "target": (2**256 // 1000).to_bytes(32, "little").hex()})
        self.expect("cd", text, gives="error", says="--form target=little-endian")
        self.expect("cd", text, "--form=target=little-endian", gives="low_difficulty")
        self.expect("cd", table({"input": "cd", "target": f"7fffff{'00' * 29}"}), gives="valid")

    def test_a_zero_padded_difficulty(self) -> None:
        row = {"input": "cd", "difficulty": PADDED_64}
        self.expect("cd", lines(row), gives="error", says="--form difficulty=hex")
        self.expect("cd", table(row, row | {"difficulty": 7}), gives="error valid")
        self.expect("cd", lines(row, row | {"difficulty": f"{42:032x}"}), gives="low_difficulty valid")
        self.expect("cd", table(row), "--form=difficulty=hex", gives="low_difficulty")
        self.expect("cd", table(row), "--form=difficulty=number", gives="valid")
        flags = ("verify", "--key=ab", "--input=cd", f"--difficulty={PADDED_64}")
        self.assertIn("padded with zeros", rxhash(self.server.address, *flags, status=2).stdout)

    def test_a_row_that_contradicts_itself_or_lacks_a_value(self) -> None:
        for fields, cause in (
            ('"target":"ffffff7f","target":"01000000"', "mean the same"),
            ('"nonce":"0000000a","nonce":"0000000b","difficulty":1', "mean the same"),
            ('"algo":"rx/0","algo":"rx/wow","difficulty":1', "mean the same"),
            ('"algo":"rx/0","algorithm":"rx/wow","difficulty":1', "different algorithms"),
            ('"target":11111111', "target is a number"),
            ('"difficulty":1,"result":"639183aae1bf"', "not 64 hex digits"),
            ('"difficulty":1,"pow_hash":[1,2]', "not 64 hex digits"),
        ):
            self.expect("cd", f'{{"input":"cd",{fields}}}', gives="error", says=cause)
        self.expect("cd", '{"input":"cd","target":"ffffff7f","target":"ffffff7f"}', gives="valid")
        text = lines({"key": None, "input": "cd"}, {"key": "ab", "input": None}, {"key": 12, "input": "cd"})
        run = rxhash(self.server.address, "verify", "--file=-", "--difficulty=1", stdin=text, status=2)
        self.assertRegex(run.stdout, "key is null.*\n.*input is null.*\n.*key is a number")
        text = table({"seed_hash": "", "blob": BLOCK_BLOB, "difficulty": 1})
        self.assertIn("key is empty", rxhash(self.server.address, "verify", "--file=-", stdin=text, status=2).stdout)

    def test_a_value_under_a_misspelled_name_is_not_left_out(self) -> None:
        for name, value in (("reslut", "00" * 32), ("nonec", "0000000a"), ("algoritm", "rx/wow")):
            row = {"input": "cd", "difficulty": 1, name: value}
            self.expect("cd", table(row, row | {name: "n/a"}), gives="error valid", says="--keep")
            flags = ("verify", "--key=ab", "--file=-", f"--keep={name}")
            self.assertEqual(rxhash(self.server.address, *flags, stdin=lines(row)).rows[1][:2], [value, "valid"])

    def test_a_claim_under_another_name_must_agree(self) -> None:
        row = {"input": "cd", "difficulty": 10}
        for name in ("claim", "claimed", "result_hash", "Share Hash", "hash", "expectedHashHex", "pow"):
            text = table(row | {name: "00" * 32}, row | {name: GOOD_HASH.hex()}, row | {name: "n/a"})
            says = f"--column claimed_hash={name}, or if it is your own, name it in --keep"
            self.expect("cd", text, gives="error valid valid", says=says)
        self.expect("cd", text, "--column=claimed_hash=pow", gives="hash_mismatch valid error")
        self.expect("ee", text, gives="low_difficulty " * 3)
        others = dict.fromkeys(("prev_hash", "tx_hash", "miner_tx_hash", "block_hash", "extra_nonce"), "00" * 32)
        self.expect("cd", table(row | others), gives="valid")

    def test_a_column_named_hash_may_be_the_blocks_id(self) -> None:
        block_id = "d29c51c4354a396f370335035540fc94372bd277c2f65b50cc5bd2608a92c69c"
        row = {"input": BLOCK_BLOB, "difficulty": 10}
        text = lines(row | {"hash": block_id}, row | {"hash": "00" * 32}, row | {"claim": block_id})
        self.expect(BLOCK_BLOB, text, gives="valid error error")
        self.expect(BLOCK_BLOB, lines(row | {"hash": "00" * 32, "pow_hash": ""}), gives="valid")

    def test_a_nonce_or_an_algorithm_under_another_name_must_agree(self) -> None:
        good = monero("0a000000")
        row = {"input": good, "difficulty": 10}
        text = table(*(row | {"nonce_hex": nonce} for nonce in ("0a000000", "0000000a", "10", "0b000000")))
        self.expect(good, text, gives="valid valid valid error", says="--column nonce=nonce_hex")
        self.expect(good, table(row | {"algo_name": "rx/0"}, row | {"algo_name": "rx/wow"}), gives="valid error")

    def test_an_empty_claim_alone_checks_nothing(self) -> None:
        run = rxhash(self.server.address, "verify", "--key=ab", "--input=cd", "--claimed-hash", "", status=2)
        self.assertIn("--difficulty is required", run.stderr)
