"""Tables as people save them: each reads like a clean one, or the message says why not."""

import json
import random
import subprocess
import unittest

from client_support import ENVIRONMENT, ON_FULL_DISK, Run, command_line, rxhash
from deploy_support import scratch_folder
from stand_in_server import StandInServer, fake_hash

CLEAN = "key\tinput\tdifficulty\nab01\tc0de\t1234567\n\tff\t7\n"
MEANING = [(b"\xab\x01", b"\xc0\xde", "1234567"), (b"", b"\xff", "7")]
COMMAS = CLEAN.replace("\t", ",")
COPIED = "\\\\xab01\t\\\\xc0de\t1234567\t\\N\n\\\\x\t\\\\xff\t7\t\\N\n"

SAME = {
    "clean": CLEAN,
    "commas": COMMAS,
    "semicolons, announced": "sep=;\n" + CLEAN.replace("\t", ";"),
    "CRLF and a byte-order mark": "\ufeff" + COMMAS.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN[:-1],
    "upper case": CLEAN.upper(),
    "0x": "key,input,difficulty\n0xab01,0XC0DE,0x12d687\n0x,0xff,7\n",
    "spaces": COMMAS.replace(",", " ,\u00a0").replace("\n", "  \n"),
    "blank lines, comments and empty rows": "\n# a, note\n" + COMMAS.replace("\n", '\n\n#"\n"# a, b",,\n,,\n \n'),
    "a title": "Shares of May,,\n\n" + COMMAS,
    "two files joined": COMMAS.replace("\n,ff", "\n\ufeffkey,input,difficulty\n,ff"),
    "two files joined, in other orders": "key,input,difficulty\nab01,c0de,1234567\ndifficulty,input,key\n7,ff,\n",
    "a target for want of a difficulty": "key,input,difficulty,target\nab01,c0de,1234567,x\n,ff,,24499224\n",
    "monerod's names": CLEAN.replace("key\tinput", "Seed Hash\thashing_blob"),
    "wide_difficulty": "key,input,difficulty,wide_difficulty\nab01,c0de,1,0x12d687\n,ff,1,0x7\n",
    "other columns": 'note,difficulty,input,key\n"a, ""b""\n# c",1234567,c0de,ab01\n5" disk,7,ff,\n',
    "quotes": '"key","input","difficulty"\n"ab01", "c0de","1,234,567"\n"","ff","7"\n',
    "trailing delimiters": "key,input,difficulty\nab01,c0de,1234567,\n,ff,7,,\n",
    "a trailing delimiter in the header": COMMAS.replace("difficulty", "difficulty,"),
    "an empty optional column": "key,input,difficulty,claimed_hash\nab01,c0de,1234567,\n,ff,7,-\n",
    "names that begin like comments": "#,miner,key,input,difficulty\n#1,a,ab01,c0de,1234567\n"
    "# a, b, c, d, e\n#2,b,,ff,7\n",
    "a row that is commented out": COMMAS + "#ab,cd,1\n",
    "a title in brackets": "[May]\n" + COMMAS,
    "a note of several lines at the end": 'key,input,difficulty,note\nab01,c0de,1234567,"a\nb, c"\n,ff,7,\n',
    "common words in other meanings": "key,input,difficulty,result,target,blob,nonce\n"
    "ab01,c0de,1234567,accepted,x,y,z\n,ff,7,1,,,\n",
    "difficulty_top64 of zero": "key,input,difficulty,difficulty_top64\nab01,c0de,1234567,0\n,ff,7,\n",
    "JSON Lines": '{"key":"ab01","input":"c0de","difficulty":1234567}\r\n\r\n'
    '{"blob":"ff","seed_hash":"","difficulty":"7"}',
    "a JSON array": "\ufeff"
    + json.dumps([{"key": k.hex(), "input": i.hex(), "difficulty": d} for k, i, d in MEANING], indent=0),
    "JSON replies": '{"result":{"blob":"c0de","block_header":{"difficulty":1,"wide_difficulty":"0x12d687"},'
    '"key":"ab01","txs":[{"key":"}\\""}]}}{"params":{"job":{"key":"","blob":"ff","difficulty":7,"pow_hash":null}}}',
    "comments among JSON": '// a {"blob": 1}\n/* b\n*/\n{"key":"ab01","input":"c0de","difficulty":1234567} # c\n'
    '// d\n{"key":"","input":"ff","difficulty":7}',
    "PostgreSQL's CSV": "key,input,difficulty\n\\xab01,\\xc0de,1234567\n\\x,\\xff,7\n",
    "PostgreSQL's text": "key\tinput\tdifficulty\tresult\n" + COPIED,
    "pg_dump": "--\n-- A dump\n" + "SET a = 0;\n" * 20 + "COPY public.miners (id, name) FROM stdin;\n1\tann\n\\.\n\n"
    'COPY public.shares (key, input, difficulty, "result") FROM stdin;\n' + COPIED + "\\.\n\nALTER TABLE shares;\n",
    "psql": "  key   | input  | difficulty \n--------+--------+------------\n \\xab01 | \\xc0de |    1234567\n"
    " \\x     | \\xff   |          7\n(2 rows)\n\nTime: 0.412 ms\n",
    "psql with borders": "+-----+---+\n| key | input | difficulty |\n+-----+---+\n| ab01 | c0de | 1234567 |\n"
    "| | ff | 7 |\n+-----+---+\n(2 rows)\n",
    "guarded text": 'key,input,difficulty\n="ab01",\'c0de,1 234 567\n,ff,7.0\n',
}

BAD_ROWS = {
    "ab,cd,3.08E+11": "scientific notation",
    'ab,cd,"1,234"': "ambiguous",
    "ab,cd,1.000": "ambiguous",
    "ab,cd,1.5": "not a whole number",
    "ab,cd,12345678901234567.0": "not a whole number",
    "ab,cd,0000000g": "not a whole number",
    "ab,cd,0": "at least 1",
    "ab,cd,": "difficulty is missing",
    f"ab,cd,{2**128}": "more than 2^128",
    "ab,cd,1,234,567": "this row has 5",
    "\\N,cd,1": "key is null",
    "ab": "this row has 1",
    "ab,cd": "this row has 2",
    ",,100000": "may be a total",
    "#N/A,cd,1": "key is not hex: character 1 is '#'",
    "abc,cd,1": "key is not hex: it has an odd number",
    "ab,cg,1": "input is not hex: character 2 is 'g'",
    "ab,c\x1bd,1": r"'\x1b'",
    "1.23E+63,cd,1": "spreadsheet",
    f"ab,{'00' * (1 << 20)},1": "requests hold",
}

BAD_TABLES = {
    b"": "no header",
    b"ab,cd,1\n": "no header",
    b"pool,miner,difficulty\np,ann,7\n": "has no blob, and so no proof",
    b"key input difficulty\n": "put tabs, commas, semicolons or |",
    b"ab\t" + b"cd" * 76: "begin with a line of names",
    b"INSERT INTO shares VALUES (1);": "without --inserts",
    b"-[ RECORD 1 ]--\nblob | cd\n": "expanded display",
    b"COPY shares (key, input, difficulty) FROM stdin;\n": "cut short",
    b"\x1f\x8b\x08\0": "zcat FILE",
    b"input,difficulty\n": "no column named key",
    b"key,input\n": "no column named difficulty",
    b"key,seed_hash,input,difficulty\n": '"key" and "seed_hash" mean the same',
    b'key,input,difficulty\n"ab,cd,1\nab,cd,1\n': "line 2: a quote is never closed",
    b'miner\tkey\tinput\tdifficulty\n"a\tab\tcd\t9\nb\tab\tcd\t9\n19"\tab\tcd\t1\n': "would join line 3",
    b'key,input,difficulty,miner\nab,cd,1,"a\nab,cd,9,19"\n': "would join line 3",
    b"key,input,difficulty,nonce,Nonce\n": "mean the same",
    b"key,input,dificulty\n": "it has key, input, dificulty",
    CLEAN.encode("utf-16"): "save the table as UTF-8",
    b"a" * (41 << 20): "longer than 40 MiB",
}


class TablesTest(unittest.TestCase):
    def setUp(self) -> None:
        self.server = self.enterContext(StandInServer())

    def table(self, command: str, text: str | bytes, *flags: str, status: int = 0) -> Run:
        self.server.requests.clear()
        return rxhash(self.server.address, command, "--file", "-", *flags, stdin=text, status=status)

    def test_every_form_reads_like_the_clean_table(self) -> None:
        for name, text in SAME.items():
            with self.subTest(name):
                run = self.table("verify", text, "--window=1")
                sent = [(i.key, i.input, i.difficulty) for request in self.server.requests for i in request.items]
                self.assertEqual(sent, MEANING)
                self.assertEqual(run.firsts, ["valid", "valid"])

    def test_a_bad_row_fails_alone_with_its_line_and_cause(self) -> None:
        text = "key,input,difficulty\n" + "".join(f"{row}\nab,cd,1\n" for row in BAD_ROWS)
        rows = self.table("verify", text, status=2).rows
        self.assertEqual([row[0] for row in rows], ["error", "valid"] * len(BAD_ROWS))
        for index, cause in enumerate(BAD_ROWS.values()):
            self.assertIn(f"line {2 * index + 2}: ", rows[2 * index][1])
            self.assertIn(cause, rows[2 * index][1])

    def test_a_table_that_cannot_be_read_says_why(self) -> None:
        for text, cause in BAD_TABLES.items():
            with self.subTest(cause):
                run = self.table("verify", text, status=2)
                self.assertEqual(run.stdout, "")
                self.assertIn(cause, run.stderr)

    def test_flags_stand_in_for_columns(self) -> None:
        run = self.table("hash", "algorithm,input\n,01\nRX/WOW,02\n", "--key", "", "--algorithm=rx/2")
        self.assertEqual(run.firsts, [fake_hash(b"", b"\1", "rx/2").hex(), fake_hash(b"", b"\2", "rx/wow").hex()])
        self.assertIn("would have no effect", self.table("hash", CLEAN, "--key=ab", status=2).stderr)

    def test_the_empty_key_and_input_are_a_row(self) -> None:
        self.assertEqual(self.table("hash", "key\tinput\n\t\n\n").firsts, [fake_hash(b"", b"").hex()])

    def test_json_names_each_line(self) -> None:
        good, bad = self.table("hash", b"key,input\n\nab,cd\n\xff,cd\n", "--json", status=2).objects
        self.assertEqual(good, {"line": 3, "hash": fake_hash(b"\xab", b"\xcd").hex()})
        self.assertEqual(bad["line"], 4)
        self.assertIn("key is not hex", bad["error"])

    def test_every_line_of_noise_gets_one_line_of_output(self) -> None:
        rng = random.Random(1)
        lines = [b"f" + bytes(rng.choices(b"0af,,x.E+-' \t\x1b\xc2\xa0\xff", k=rng.randrange(12))) for _ in range(2000)]
        run = self.table("verify", b"key,input,difficulty,algorithm\n" + b"\n".join(lines), "--json", status=2)
        self.assertEqual([answer["line"] for answer in run.objects], list(range(2, 2002)))

    def test_standard_error_accounts_for_every_column_and_line(self) -> None:
        text = "Shares\nminer,key,input,difficulty,claimed_hsah\n# note\na,ab,cd,1,00\n,,,,\nb,ab\n"
        errors = self.table("verify", text, status=2).stderr
        self.assertIn("columns used: key, input, difficulty; not used: miner, claimed_hsah\n", errors)
        self.assertIn("did you mean claimed_hash?", errors)
        self.assertTrue(errors.endswith("2 rows: 1 valid, 1 error; 3 lines passed over\n"), errors)
        self.assertIn("no rows", self.table("verify", "key,input,difficulty\n").stderr)

    def test_kept_columns_are_text_under_a_header(self) -> None:
        names = ["rig", "=1+1", "@a", "+1", '"q', "a\tb"]
        text = "".join(
            json.dumps({"Miner": name, "key": "ab", "input": "cd", "difficulty": 1}) + "\n" for name in names
        )
        header, *rows = self.table("verify", text + '{"Miner":"lost"', "--keep=miner,key", status=2).rows
        self.assertEqual(header, ["miner", "key", "verdict", "hash", "reached_difficulty", "device", "mode", "kind"])
        self.assertEqual([row[0] for row in rows], ["rig", "'=1+1", "'@a", "'+1", "'\"q", r"a\tb", "-"])
        self.assertEqual([(len(row), row[2]) for row in rows], [(8, "valid")] * 6 + [(8, "error")])
        self.assertEqual(
            [line["kept"]["miner"] for line in self.table("hash", text, "--keep=miner", "--json").objects], names
        )
        self.assertIn("no column named miner to keep", self.table("hash", CLEAN, "--keep=miner", status=2).stderr)

    def test_control_characters_never_reach_the_terminal(self) -> None:
        text = "key,input,miner,a\u009bb\nab,cd,\u009b2J\u00db\u20ac,\nab,cd,".encode() + b"\x9b2J,\n"
        run = self.table("hash", text, "--keep=miner")
        self.assertEqual(run.firsts, ["miner", r"\xc2\x9b2J" + "\u00db\u20ac", r"\x9b2J"])
        self.assertIn(r"not used: a\xc2\x9b", run.stderr)
        run = self.table("hash", text, "--keep=miner", "--json")
        self.assertTrue(run.stdout.isascii())
        self.assertEqual(run.objects[0]["kept"]["miner"], "\u009b2J\u00db\u20ac")
        self.assertIn(r"\xc2\x9b", self.table("hash", text, "--mode=\u009b", status=2).stderr)

    def test_a_broken_json_object_costs_only_its_own_row(self) -> None:
        good = '{"key":"ab","input":"cd","difficulty":1}'
        broken = [
            good[:9],
            good[:12],
            good[:-1],
            "7",
            '{"key":"ab"}',
            '{"key":"ab","key":"00","input":"cd","difficulty":1}',
        ]
        broken.append('{"a":' + "[" * 100_000 + "]" * 100_000 + "}")
        run = self.table("verify", good + "".join(f"\n{line}\n{good}" for line in broken), "--json", status=2)
        self.assertEqual([(o["line"], "error" in o) for o in run.objects], [(n, n % 2 == 0) for n in range(1, 16)])
        for cut in ('{"a":', '{"a":[', '{"error":{"code":-2,"message":"Too big"}}'):
            self.assertEqual(self.table("verify", f"{cut}\n{good}\n", status=2).firsts, ["error", "valid"])
        self.assertIn("never closed", self.table("verify", f"[{good},", status=2).stderr)

    def test_targets_and_split_difficulties_become_the_right_difficulty(self) -> None:
        text = "algo,key,blob,target\nrx/0,ab,cd,b88d0600\nRandomX,ab,cd,caab297fad010000\n"
        text += "rx/yada,ab,cd,000001ad7f29abca\n"
        self.table("verify", text + f"RandomWOW,ab,cd,00{'ff' * 31}\n,ab,cd,\n", "--target=ffffff7f", "--window=1")
        items = [item for request in self.server.requests for item in request.items]
        self.assertEqual([item.difficulty for item in items], ["10000", "10000000", "10000000", "", "2"])
        self.assertEqual(
            (items[1].algorithm, items[3].algorithm, items[3].target), ("rx/0", "rx/wow", b"\0" + b"\xff" * 31)
        )
        self.table("verify", "key,input,difficulty,difficulty_top64\nab,cd,0,1\n")
        self.assertEqual(self.server.requests[0].items[0].difficulty, str(2**64))

    def test_a_full_disk_names_the_last_whole_row(self) -> None:
        file = scratch_folder(self) / "output"
        command = [*ON_FULL_DISK, *command_line(self.server.address, "hash", "--key=ab", "--file=-")]
        with file.open("w") as output:
            settings = {"stdout": output, "stderr": subprocess.PIPE}
            result = subprocess.run(command, input="input\n" + "cd\n" * 99, text=True, env=ENVIRONMENT, **settings)  # type: ignore[call-overload]
        whole_lines = file.read_text().count("\n")
        self.assertIn(f"stopped after row {whole_lines}:", result.stderr)

    def test_a_row_is_answered_before_the_next_arrives(self) -> None:
        command = command_line(self.server.address, "hash", "--key=ab", "--file=-")
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, env=ENVIRONMENT) as p:
            assert p.stdin and p.stdout
            p.stdin.write(b"input\r\n")
            for byte in b"\1\2":
                p.stdin.write(b"%02x\r\n" % byte)
                self.assertEqual(p.stdout.readline().decode().strip(), fake_hash(b"\xab", bytes([byte])).hex())
