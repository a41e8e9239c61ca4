"""Finding the miner: several files, a user's own column names, only the bad rows, and the sums for each miner."""

import json
import random
import unittest
from collections import Counter, defaultdict

from client_support import Run, rxhash
from deploy_support import BLOCK_BLOB, scratch_folder
from stand_in_server import StandInServer

COUNTS = ("rows", "valid", "low_difficulty", "hash_mismatch", "errors", "repeated")
FALSE_CLAIM = "00" * 32


class WeakIfFf(StandInServer):
    """An input that begins with ff meets no difficulty above 1, and any other meets every one up to 2^120."""

    def _hash_of_proof(self, data: bytes, digest: bytes, limit: int) -> bytes:
        return digest[:17] + (b"\xff" if data.startswith(b"\xff") else b"\0") * 15


class SummaryTest(unittest.TestCase):
    def setUp(self) -> None:
        self.server = self.enterContext(WeakIfFf())

    def verify(self, text: str, *flags: object, status: int = 0) -> Run:
        return rxhash(self.server.address, "verify", "--key=ab", "--file=-", *flags, stdin=text, status=status)

    def test_the_sums_are_those_of_a_plain_count(self) -> None:
        rng = random.Random(1)
        text, seen = "miner,input,difficulty,claimed_hash\n", set()
        sums: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for _ in range(1500):
            miner, difficulty = f"m{rng.randrange(12)}", rng.choice((2, 1000, 2**120))
            data = rng.choices(["00", "ff", "zz"], [20, 1, 1])[0] + f"{rng.randrange(3000):04x}"
            claim = FALSE_CLAIM if rng.random() < 0.05 else ""
            text += f"{miner},{data},{difficulty},{claim}\n"
            kind = (
                "errors"
                if "z" in data
                else "hash_mismatch"
                if claim
                else {"ff": "low_difficulty"}.get(data[:2], "valid")
            )
            sums[miner].update(["rows", kind])
            if kind == "valid":
                sums[miner].update({"repeated": 1} if data in seen else {"work": difficulty})
                seen.add(data)
        groups = self.verify(text, "--summary-by=Miner", "--json", status=2).objects
        expected = [{"group": m, **{c: s[c] for c in COUNTS}, "work": str(s["work"])} for m, s in sums.items()]
        self.assertCountEqual(groups, expected)
        offences = [group["low_difficulty"] + group["hash_mismatch"] + group["repeated"] for group in groups]
        self.assertEqual(offences, sorted(offences, reverse=True))

    def test_a_share_is_the_same_in_any_form_and_a_target_is_work_too(self) -> None:
        template = BLOCK_BLOB[:78] + "00000000" + BLOCK_BLOB[86:]
        rows = [
            {"miner": "ann", "blob": template, "nonce": BLOCK_BLOB[78:86], "target": "b88d0600"},
            {"miner": "bob", "input": BLOCK_BLOB.upper(), "difficulty": 7},
            {"miner": "bob", "input": "01", "target": f"{2**256 // 5000:064x}"},
            {"input": "02", "difficulty": f"{16:08x}"},
        ]
        run = self.verify("\n".join(map(json.dumps, rows)), "--summary-by=miner", "--json")
        self.assertEqual(
            [(group["group"], group["repeated"], group["work"]) for group in run.objects],
            [("bob", 1, "5000"), ("", 0, "10"), ("ann", 0, "10000")],
        )
        self.assertIn("line 4: the difficulty has two readings", run.stderr)

    def test_the_summary_is_a_table_whose_text_stays_text(self) -> None:
        text = 'miner,input\n"=cmd|x",ff\ngood,01\n"a\tb",zz\n'
        run = self.verify(text, "--difficulty=9", "--summary-by=miner", status=2)
        self.assertEqual(
            [" ".join(row) for row in run.rows],
            [f"miner {' '.join(COUNTS)} work", "'=cmd|x 1 0 1 0 0 0 0", r"a\tb 1 0 0 0 1 0 0", "good 1 1 0 0 0 0 9"],
        )
        self.assertIn("line 4: input is not hex", run.stderr)
        only_bad = self.verify(text, "--difficulty=9", "--summary-by=miner", "--only-bad", status=2)
        self.assertEqual(only_bad.rows, run.rows[:3])
        self.assertIn("no column named rig", self.verify(text, "--difficulty=9", "--summary-by=rig", status=2).stderr)

    def test_a_run_that_stops_has_no_summary(self) -> None:
        run = self.verify('miner,input\nann,01\n"bob,02\n', "--difficulty=9", "--summary-by=miner", status=2)
        self.assertEqual(run.stdout, "")

    def test_bad_rows_are_named_by_file_and_line(self) -> None:
        folder = scratch_folder(self)
        first, second = folder / "a.csv", folder / "b.jsonl"
        first.write_text("miner,input\nann,01\nbob,ff\n")
        second.write_text('{"miner":"cy","input":"zz"}\n{"miner":"cy","input":"01"}\n')
        command = (self.server.address, "verify", "--key=ab", "--difficulty=9", "--file", first)
        run = rxhash(*command, "--file", second, "--only-bad", "--keep=miner", status=2)
        self.assertEqual(
            [(row[0], row[1], row[-1], len(row)) for row in run.rows],
            [
                ("miner", "verdict", "place", 8),
                ("bob", "low_difficulty", f"{first}:3", 8),
                ("cy", "error", f"{second}:1", 8),
                ("cy", "repeated", f"{second}:2", 8),
            ],
        )
        self.assertIn("4 rows: 1 repeated, 1 valid, 1 low_difficulty, 1 error", run.stderr)
        (bad,) = rxhash(*command, "--only-bad", "--json", status=1).objects
        self.assertEqual((bad["file"], bad["line"], bad["verdict"]), (str(first), 3, "low_difficulty"))
        groups = rxhash(*command, "--file", second, "--summary-by=miner", "--json", status=2).objects
        self.assertEqual((groups[0]["group"], groups[0]["repeated"]), ("cy", 1))
        for other, cause in ((folder / "none", "none: No such file"), (first, "named twice"), (folder, "is a folder")):
            run = rxhash(*command, "--file", other, status=2)
            self.assertEqual(run.stdout, "")
            self.assertIn(cause, run.stderr)

    def test_a_users_own_names_take_the_place_of_ours(self) -> None:
        flags = ("--column=blob=Header Hex", "--column=difficulty=diff,claimed_hash=said")
        row = {"header_hex": "01", "diff": 5, "said": "", "difficulty": 999, "block": 3000000}
        for text in (",".join(row) + "\n" + ",".join(map(str, row.values())), json.dumps(row)):
            self.server.requests.clear()
            self.verify(text, *flags)
            self.assertEqual([(i.input, i.difficulty) for i in self.server.requests[0].items], [(b"\1", "5")])
        self.verify(json.dumps(row | {"said": FALSE_CLAIM}), *flags, status=1)
        for flag, cause in (
            ("nonce=salt", "no column named salt"),
            ("blobb=input", "is not NAME=THEIRS"),
            ("blob", "is not NAME=THEIRS"),
            ("blob=input,nonce=input", "two meanings"),
        ):
            self.assertIn(cause, self.verify("input,difficulty\n01,1\n", "--column", flag, status=2).stderr)
