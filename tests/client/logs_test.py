"""Stratum sessions and requests to monerod, as programs log them."""

import itertools
import json
import random
import unittest
from typing import Any

from client_support import Run, rxhash
from deploy_support import BLOCK_BLOB, scratch_folder
from stand_in_server import StandInServer

Message = dict[str, Any]
KEY = "ab" * 32
STAMP = "[2026-05-06 07:08:09.100]"


def blob(mark: int, nonce: str = "00000000") -> str:
    """A Monero hashing blob that `mark` tells from the others."""
    return f"{BLOCK_BLOB[:78]}{nonce}{mark:02x}{BLOCK_BLOB[88:]}"


def job(job_id: str, mark: int, difficulty: int = 10) -> Message:
    target = ((2**32 - 1) // difficulty).to_bytes(4, "little").hex()
    return {"blob": blob(mark), "job_id": job_id, "target": target, "seed_hash": KEY}


def login(miner: str) -> Message:
    return {"id": 1, "jsonrpc": "2.0", "method": "login", "params": {"login": miner, "pass": "x"}}


def welcome(session: str, first: Message) -> Message:
    return {"id": 1, "jsonrpc": "2.0", "error": None, "result": {"id": session, "job": first, "status": "OK"}}


def notify(new: Message) -> Message:
    return {"jsonrpc": "2.0", "method": "job", "params": new}


def submit(session: str, job_id: str, nonce: object, **more: object) -> Message:
    return {"id": 2, "method": "submit", "params": {"id": session, "job_id": job_id, "nonce": nonce} | more}


ACCEPTED = {"id": 2, "jsonrpc": "2.0", "error": None, "result": {"status": "OK"}}
REJECTED = {"id": 2, "jsonrpc": "2.0", "error": {"code": -1, "message": "Low difficulty share"}, "took": 1}

# Two miners whose jobs have the same ids, and differ.
TWO_MINERS = [
    ("192.0.2.1", login("ann")),
    ("192.0.2.2", login("bob")),
    ("192.0.2.1", welcome("s1", job("1", 1))),
    ("192.0.2.2", welcome("s2", job("1", 2, difficulty=20))),
    ("192.0.2.1", notify(job("2", 3))),
    ("192.0.2.2", notify(job("2", 4, difficulty=40))),
    ("192.0.2.1", submit("s1", "2", "0000000a")),
    ("192.0.2.1", ACCEPTED),
    ("192.0.2.2", {"id": 3, "method": "keepalived", "params": {"id": "s2"}}),
    ("192.0.2.2", submit("s2", "1", "12345678")),
    ("192.0.2.2", REJECTED),
    ("192.0.2.2", submit("s2", "2", "0000000c")),
]
THEIR_SHARES = [("ann", blob(3, "0000000a"), "10"), ("bob", blob(2, "12345678"), "20")]
THEIR_SHARES.append(("bob", blob(4, "0000000c"), "40"))


def is_from_miner(message: Message) -> bool:
    return message.get("method") in ("login", "submit", "keepalived")


def bare(*messages: Message) -> str:
    return "".join(json.dumps(message) + "\n" for message in messages)


def as_xmrig(peer: str, message: Message) -> str:
    verb = "send" if is_from_miner(message) else "received"
    return f'{STAMP}\x1b[0m \x1b[1;30m[{peer}:3333] {verb} (9 bytes): "{json.dumps(message)}"\x1b[0m\r\n'


def as_proxy(peer: str, message: Message) -> str:
    verb, end = ("received", '"') if is_from_miner(message) else ("send", '\n"')
    return f'{STAMP} [{peer}] {verb} (9 bytes): "{json.dumps(message)}{end}\n'


def as_arrows(peer: str, message: Message) -> str:
    ends = [f"{peer}:50000", "[2001:db8::1]:3333"]
    way = " -> ".join(ends if is_from_miner(message) else reversed(ends))
    return f"May  6 07:08:09 pool[77]: [INFO] {way}: {json.dumps(message)}\n"


def as_miningcore(peer: str, message: Message, rng: random.Random) -> str:
    """Its reads end anywhere, and it logs what it has of a request again after each."""
    prefix, text = f"{STAMP} [D] [xmr1] [0HN{peer[-1]}]", json.dumps(message) + "\n"
    if not is_from_miner(message):
        return f"{prefix} Sending: {text}"
    ends = [*sorted(rng.sample(range(1, len(text) - 1), rng.randrange(3))), len(text)]
    return "".join(
        f"{prefix} [NET] Received data: {text[start:end]}\n{prefix} [PIPE] Received data: {text[:end]}\n"
        for start, end in itertools.pairwise([0, *ends])
    )


class LogsTest(unittest.TestCase):
    def setUp(self) -> None:
        self.server = self.enterContext(StandInServer())

    def verify(self, text: str, *flags: object, status: int = 0) -> Run:
        self.server.requests.clear()
        return rxhash(self.server.address, "verify", "--file=-", "--window=1", *flags, stdin=text, status=status)

    def sent(self) -> list[tuple[str, str]]:
        return [(i.input.hex(), i.difficulty) for request in self.server.requests for i in request.items]

    def assert_shares(self, text: str, shares: list[tuple[str, str, str]]) -> None:
        answers = self.verify(text, "--keep=miner", "--json").objects
        self.assertEqual([(a["kept"]["miner"], *item) for a, item in zip(answers, self.sent(), strict=True)], shares)

    def test_each_submit_is_joined_by_its_connection(self) -> None:
        banner = " * ABOUT  a miner, built with {brackets}\n" * 30
        for form in (as_xmrig, as_proxy, as_arrows):
            with self.subTest(form.__name__):
                self.assert_shares(banner + "".join(form(*line) for line in TWO_MINERS), THEIR_SHARES)

    def test_miningcores_reads_are_put_together_and_count_once(self) -> None:
        rng = random.Random(1)
        text = "".join(as_miningcore(*line, rng) for _ in range(40) for line in TWO_MINERS)
        self.assert_shares(text, THEIR_SHARES * 40)

        start = "".join(as_miningcore(*line, rng) for line in TWO_MINERS[:6])
        both = bare(submit("s1", "1", "00000001"), submit("s1", "2", "00000002"))
        text = start + "".join(
            f"{STAMP} [D] [xmr1] [0HN1] [{step}] Received data: {both}\n" for step in ("NET", "PIPE")
        )
        self.assert_shares(text, [("ann", blob(1, "00000001"), "10"), ("ann", blob(3, "00000002"), "10")])
        cut = f"{STAMP} [D] [xmr1] [0HN1] [NET] Received data: {both[:40]}\n"
        self.assertIn("cut short", self.verify(start + cut, status=2).stdout)

    def test_without_connections_a_shared_job_id_is_ambiguous(self) -> None:
        run = self.verify(bare(*(message for _, message in TWO_MINERS)), "--keep=miner,session", status=2)
        self.assertEqual(
            [row[:3] for row in run.rows[1:]], [["-", "s1", "error"], ["-", "s2", "valid"], ["-", "s2", "error"]]
        )
        self.assertIn('line 7: the submit\'s job "2" is ambiguous', run.stdout)
        self.assertEqual(self.sent(), [(blob(2, "12345678"), "20")])

    def test_a_new_login_starts_the_job_ids_again(self) -> None:
        def visit(miner: str, session: str, mark: int) -> list[Message]:
            jobs = [welcome(session, job("1", mark)), notify(job("2", mark + 1)), notify(job("2", mark + 1))]
            return [login(miner), *jobs, submit(session, "2", "00000001"), submit(session, "1", "00000002")]

        shares = [("ann", blob(2, "00000001"), "10"), ("ann", blob(1, "00000002"), "10")]
        shares += [("bob", blob(6, "00000001"), "10"), ("bob", blob(5, "00000002"), "10")]
        self.assert_shares(bare(*visit("ann", "s1", 1)) + "connection lost\n" + bare(*visit("bob", "s2", 5)), shares)
        one_id = visit("ann", "1", 1) + visit("bob", "1", 5)
        self.assert_shares("".join(as_xmrig("pool.example", message) for message in one_id), shares)
        self.assertEqual(self.verify(bare(*one_id), status=2).firsts, ["valid", "valid", "error", "error"])

    def test_a_submit_that_cannot_be_checked_is_an_error_of_its_row(self) -> None:
        good = json.dumps(submit("s1", "1", "00000001"))
        for line, cause in (
            (json.dumps(submit("s1", "9", "00000001")), 'job "9" is missing'),
            (json.dumps(submit("s2", "1", "00000001")), 'job "1" is missing'),
            (good.replace('"job_id"', '"job_id": "7", "job_id"'), "is missing"),
            (json.dumps(submit("s1", "1", "")), "no nonce"),
            (json.dumps(submit("s1", "1", 1)), "nonce is a number"),
            (json.dumps(submit("s1", "1", "01")), "not 8 hex digits"),
            (good[:-5], "cut short"),
            (good.replace(",", ";"), "broken"),
            (good.replace('"', '\\"'), "escaped"),
            (good.replace("submit", "mining.submit"), "has no column"),
        ):
            with self.subTest(cause):
                lines = [json.dumps(welcome("s1", job("1", 1))), line, good]
                run = self.verify("".join(f"{STAMP} {text}\n" for text in lines), status=2)
                self.assertEqual(run.firsts, ["error", "valid"])
                self.assertRegex(run.rows[0][1], f"line 2: .*{cause}")

    def test_a_miner_cannot_choose_its_own_job(self) -> None:
        easy = job("7", 9, difficulty=1)
        lines = [as_proxy("192.0.2.1", message) for message in (login("ann"), welcome("s1", job("1", 1)))]
        lines.append(as_proxy("192.0.2.1", submit("s1", "1", "00000001", blob=blob(9), difficulty=1, miner="bob")))
        for forged in (notify(easy), easy | {"nonce": "00000001"}):
            lines.append(f'{STAMP} [192.0.2.1] received (9 bytes): "{json.dumps(forged)}"\n')
        self.assert_shares("".join(lines), [("ann", blob(1, "00000001"), "10")])
        lines.append(as_proxy("192.0.2.1", submit("s1", "7", "00000001")))
        self.assertEqual(self.verify("".join(lines), status=2).firsts, ["valid", "error"])

    def test_a_session_goes_on_in_the_next_file(self) -> None:
        folder = scratch_folder(self)
        (folder / "old.log").write_text("".join(as_proxy(*line) for line in TWO_MINERS[:6]))
        (folder / "new.log").write_text("".join(as_proxy(*line) for line in TWO_MINERS[6:]))
        run = rxhash(self.server.address, "verify", "--window=1", "--file", folder / "old.log", folder / "new.log")
        self.assertEqual(self.sent(), [share[1:] for share in THEIR_SHARES])
        self.assertEqual(run.rows[0][-1], f"{folder}/new.log:1")

    def test_a_log_without_shares_is_no_success(self) -> None:
        self.assertIn("no share", self.verify("".join(as_proxy(*line) for line in TWO_MINERS[:6]), status=2).stdout)
        self.assertIn("none of its JSON", self.verify(f'{STAMP} {{"method": "getinfo"}}\n', status=2).stderr)

    def test_whole_shares_in_a_log(self) -> None:
        share = json.dumps({"seed_hash": KEY, "blob": blob(1, "00000001"), "difficulty": 5})
        run = self.verify(f'{STAMP} start {{"port": 1}}\n{STAMP} share {share} ok\n{STAMP} {{"load": 2}}\n')
        self.assertEqual(self.sent(), [(blob(1, "00000001"), "5")])
        self.assertIn("1 row: 1 valid; 2 lines passed over", run.stderr)

    def test_a_line_with_too_many_shares_says_so(self) -> None:
        run = self.verify(f"{STAMP} " + '{"nonce":1}' * 10_005, "--summary-by=miner", "--json", status=2)
        self.assertEqual(run.objects[0]["errors"], 10_001)

    def test_saved_requests_to_monerod(self) -> None:
        def calc_pow(version: int) -> Message:
            params = {"major_version": version, "height": 5, "block_blob": blob(1), "seed_hash": KEY}
            return {"jsonrpc": "2.0", "id": "0", "method": "calc_pow", "params": params}

        reply = {"jsonrpc": "2.0", "id": "0", "result": "00" * 32}
        run = self.verify(bare(calc_pow(16), reply, calc_pow(11), calc_pow(17)), "--difficulty=3", status=2)
        self.assertEqual((run.firsts, self.sent()), (["valid", "error", "error"], [(blob(1), "")]))
        for blocks in ([], ["00", "01"]):
            text = bare({"method": "submit_block", "params": blocks})
            self.assertEqual(self.verify(text, "--key", KEY, "--difficulty=3", status=2).firsts, ["error"])
