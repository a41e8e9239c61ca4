"""Chains whose proofs are not Monero's, and variants that a file defines."""

import json
import unittest
from pathlib import Path

from client_support import rxhash
from deploy_support import BIN, ROOT, SMALL_SERVER, run, scratch_folder, serve

EXAMPLE = ROOT / "docs/examples/wownero.json"

# Scash's genesis, with its hash field zeroed.
SCASH = (
    "--algorithm=rx/scash",
    "--key=3b2051a667788744977a19a7d89d7f1baa7946c88980f39f4d7adf56b6d862d6",
    f"--input=01000000{'00' * 32}c62664cb430ef1061c9d1d8f607ca312fefc9996d413d273ee4782fdfa907b2f"
    f"d8efd765ffff0f1e3f593201{'00' * 32}",
)
SCASH_COMMITMENT = "85bd7ea00eacba82d7d252acd0d7faad033e32b5b4ea6ca78eb9b511d40e0000"
SCASH_NONCE = 0x0132593F
EPIC = ("--algorithm=rx/epic", f"--key={'00' * 32}", f"--input={'00' * 128}")
EPIC_HASH = "3adb57cd3a05db9dd2139472dbbf647a3133e04353b8324969ff3ae62314e8f4"


class AlgorithmsTest(unittest.TestCase):
    def changed_example(self, **changes: object) -> Path:
        """A field that is None is left out."""
        fields = json.loads(EXAMPLE.read_text().partition("\n")[2]) | changes
        file = scratch_folder(self) / "algorithm.json"
        file.write_text(json.dumps({name: value for name, value in fields.items() if value is not None}))
        return file

    def test_a_target_is_met_by_the_right_value_in_the_right_order(self) -> None:
        server = self.enterContext(serve("--self-test=false")).grpc
        scash_value = int.from_bytes(bytes.fromhex(SCASH_COMMITMENT), "little")
        for flags, value in ((SCASH, scash_value), (EPIC, int(EPIC_HASH, 16))):
            (answer,) = rxhash(server, "verify", *flags, f"--target={value:064x}", "--json").objects
            self.assertEqual(answer["reached_difficulty"], str((2**256 - 1) // value))
            self.assertEqual(
                rxhash(server, "verify", *flags, f"--target={value - 1:064x}", status=1).firsts, ["low_difficulty"]
            )
        search = ("--first", SCASH_NONCE - 2, "--count=4", f"--target=00000fffff{'00' * 27}")
        self.assertEqual(rxhash(server, "nonces", *SCASH, *search).firsts, [str(SCASH_NONCE)])
        self.assertIn("no usual nonce offset", rxhash(server, "nonces", *EPIC, "--count=1", status=2).stderr)

    def test_wownero_defined_again_gives_wowneros_hashes(self) -> None:
        key = "74657374206b657920303030"
        server = self.enterContext(
            serve("--self-test=false", "--algorithm-file", EXAMPLE, f"--pin-key=example/wow:{key}")
        ).grpc
        table = "algorithm,input\n" + "".join(
            f"{name},{data}\n" for data in ("00", "c0de") for name in ("example/wow", "rx/wow")
        )
        hashes = rxhash(server, "hash", "--key", key, "--file=-", stdin=table).firsts
        self.assertEqual((hashes[::2], len(set(hashes))), (hashes[1::2], 2))

    def test_a_wrong_known_answer_keeps_the_server_from_serving(self) -> None:
        file = self.changed_example(program_count=15)
        output = run(BIN / "rxhashd", *SMALL_SERVER, "--self-test=false", "--algorithm-file", file, status=1)
        self.assertIn("known example/wow hash wrong", output)
        self.assertNotIn("\nready\n", output)
        local = ("env", f"RXHASH_ALGORITHM_FILE={file}", "RXHASH_SELF_TEST=false", BIN / "rxhash", "--server=local")
        self.assertIn("known example/wow hash wrong", run(*local, "info", status=2))

    def test_a_whole_number_may_have_a_point(self) -> None:
        file = self.changed_example(version=1.0, program_count=16.0)
        run(BIN / "rxhashd", "--check-config", "--algorithm-file", file)

    def test_what_cannot_run_is_refused_with_the_limit(self) -> None:
        cases: tuple[tuple[dict[str, object], str], ...] = (
            ({"program_size": 512}, "program_size must be a whole number from 64 to 384"),
            ({"scratchpad_l3": 4 << 20}, "from 65536 to 2097152"),
            ({"scratchpad_l3": 1000000}, "power of two"),
            ({"scratchpad_l2": 2 << 20}, "must not exceed"),
            ({"argon_memory": 131072}, "argon_memory can only be the number 262144"),
            ({"frequencies": {"IADD_RS": 17}}, "add up to 257"),
            ({"frequencies": {"IADD": 16}}, 'no field "IADD"'),
            ({"programs": 8}, 'no field "programs"'),
            ({"known_answer": None}, "known_answer is missing"),
            ({"version": 2}, "version can only be the number 1"),
            ({"version": 1.5}, "version can only be the number 1"),
            ({"salt": "short"}, "8 to 64 bytes"),
            ({"name": "randomx"}, "already means rx/0"),
            ({"name": 'a"b'}, "lower-case letters"),
        )
        for changes, cause in cases:
            self.assertIn(
                cause,
                run(BIN / "rxhashd", "--check-config", "--algorithm-file", self.changed_example(**changes), status=2),
            )
