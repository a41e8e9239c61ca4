"""verify-chain on generated chains of several keys: its report, its state file, signals, and several servers."""

import hashlib
import json
import os
import pty
import shutil
import signal
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import grpc
from client_support import ON_FULL_DISK, rxhash
from deploy_support import BIN, ROOT, run
from generated_chain import EPOCH, EPOCHS, TIP, ChainCase, proof_count, records_of
from rxhash.v1 import rxhash_pb2 as api
from stand_in_server import StandInServer, refuse

RESUMPTION = ("resumed_from", "earlier_runs")


def lasting(report: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in report.items() if name not in ("seconds", "time", *RESUMPTION)}


def digest_of(blocks: list[dict[str, Any]]) -> str:
    digest = bytes(32)
    for block in blocks:
        digest = hashlib.blake2b(digest + bytes.fromhex(block["hash"]), digest_size=32).digest()
    return digest.hex()


def keys_of(server: StandInServer) -> set[bytes]:
    return {item.key for request in server.requests for item in request.items}


class LongChainTest(ChainCase):
    def hold_server_after(self, count: int) -> Callable[[], None]:
        """Gives the function that lets it go on."""
        released = threading.Event()
        self.addCleanup(released.set)

        def hold(request: object, context: object) -> None:
            if proof_count(self.server) >= count:
                released.wait()

        self.server.before_batch = hold
        return released.set

    def test_the_report_has_what_one_would_file(self) -> None:
        (report,) = self.audit("--expect-id", self.made["last_block_id"].upper()).objects
        work = int(self.made["cumulative_difficulty"])
        self.assertGreater(work, 2 * TIP)
        expected = self.made | {"result": "checked", "from": 1, "to": TIP, "valid_proofs": TIP, "before_randomx": 0}
        expected |= {"network": "regtest", "difficulties": "recomputed", "proven_work": str(work - 1), "trusted": []}
        self.assertEqual(report, report | expected)
        self.assertLessEqual({"source", "version", "devices", "seconds", "time"}, report.keys())

        *details, summary = rxhash(self.address, *self.arguments("--from=2000")).stdout.splitlines()
        self.assertRegex(
            summary, rf"^checked heights 2000 to {TIP} in .* s: 501 valid; last id {report['last_block_id']}$"
        )
        self.assertRegex(
            "\n".join(details), rf"(?s)network +regtest.*total work +{work}\n.*trusted .*below height 2000"
        )

    def test_the_digest_covers_every_hash_and_has_a_value_at_each_key(self) -> None:
        *blocks, report = self.audit("--print-blocks").objects
        self.assertEqual((report["proof_digest"], report["proof_digest_from"]), (digest_of(blocks), 1))
        ends = [*range(EPOCH + 8, TIP, EPOCH), TIP]
        expected = [
            {"from": before + 1, "to": end, "digest": digest_of(blocks[:end])}
            for before, end in zip([0, *ends], ends, strict=False)
        ]
        self.assertEqual(report["key_digests"], expected)
        text = rxhash(self.address, *self.arguments("--from=2401")).stdout
        self.assertIn(f"proof digest  {digest_of(blocks[2400:])}, from height 2401\n", text)

    def test_a_state_of_version_1_resumes_and_says_where_the_digest_starts(self) -> None:
        run(BIN / "chain_bench", "make", f"--export={self.folder}/raw", "--blocks=9")
        self.state.write_bytes((ROOT / "tests/data/audit_state_v1.json").read_bytes())
        arguments = ("verify-chain", "--export", self.folder / "raw", "--network=regtest", "--state", self.state)
        first, *blocks, report = rxhash(self.address, *arguments, "--to=6", "--json", "--print-blocks").objects
        self.assertEqual((first["height"], report["valid_proofs"], report["proof_digest_from"]), (4, 6, 4))
        self.assertEqual(report["proof_digest"], digest_of([first, *blocks]))
        self.assertEqual(json.loads(self.state.read_text())["version"], 2)
        text = rxhash(self.address, *arguments).stdout
        self.assertRegex(text, r"(?s)proof digest .*, from height 4; the state file had no digest.* 9 valid")

    def test_a_slow_audit_says_so_early_and_names_the_sample(self) -> None:
        self.server.before_batch = lambda request, context: time.sleep(1)
        process = self.start("--window=1")
        assert process.stderr
        self.assertRegex(process.stderr.readline(), r"needs about \d+ (minutes|hours) more; --sample 300")
        self.assertLess(proof_count(self.server), 100)

    def test_another_network_or_last_id_fails(self) -> None:
        run(BIN / "chain_bench", "make", f"--export={self.folder}/part", "--blocks=2200", "--first_exported=1000")
        for flags, height in (
            (("--data-dir", self.folder), 1),
            (("--export", self.folder / "raw"), 1),
            (("--export", self.folder / "part", "--from=2113"), 1000),
            (("--data-dir", self.folder, "--network=testnet"), 0),
            (("--data-dir", self.folder, "--network=stagenet"), 0),
        ):
            (bad,) = rxhash(self.address, "verify-chain", "--json", *flags, status=1).objects
            self.assertEqual((bad["reason"], bad["height"]), ("wrong_network", height))
            self.assertIn("give --network regtest", bad["cause"])
        self.assertIn("only for --network regtest", self.audit("--network=mainnet", status=2).stderr)
        bad = self.audit("--from=2400", "--to=2499", "--expect-id", self.made["last_block_id"], status=1).objects[-1]
        self.assertEqual((bad["reason"], bad["height"]), ("unexpected_id", 2499))

    def test_an_audit_that_does_not_pass_never_says_checked(self) -> None:
        self.falsify(20)
        for flags, result, last in (
            (("--to=30",), "bad", 19),
            (("--to=9", "--expect-id", "ab" * 32), "bad", 9),
            (("--to=9", "--fixed-difficulty=1"), "misreported", 9),
        ):
            status = 1 if result == "bad" else 2
            (line,) = self.audit(*flags, status=status).objects
            self.assertEqual((line["result"], line["to"], line["valid_proofs"]), (result, last, last))
            text = rxhash(self.address, *self.arguments(*flags), status=status).stdout
            self.assertNotRegex(text, "(?m)^checked")
            self.assertRegex(text, rf"\ngood blocks   heights 1 to {last} in .* {last} valid; .*\n{result}.*\n$")

    def test_a_page_that_cannot_be_written_at_the_end_is_no_pass(self) -> None:
        page = self.folder / "pages/audit.html"
        page.parent.mkdir()
        self.server.before_batch = lambda request, context: shutil.rmtree(page.parent, ignore_errors=True)
        (line,) = self.audit("--to=9", "--report", page, status=2).objects
        self.assertEqual((line["result"], line["last_good_height"]), ("failed", 9))

    def test_the_sources_difficulties_are_trusted_even_if_no_block_is_good(self) -> None:
        self.falsify(2000)
        (line,) = self.audit("--network=other", "--from=2000", status=1).objects
        self.assertIn("the node's difficulties from height 2000 on", line["trusted"])

    def test_only_a_wrong_difficulty_suggests_a_fixed_one(self) -> None:
        self.assertIn("--fixed-difficulty", self.audit("--to=9", "--fixed-difficulty=1", status=2).stderr)
        block_id = bytes.fromhex(self.audit("--to=5").objects[0]["last_block_id"])
        child = records_of(self.folder / "raw")[6][1]
        file = self.folder / "fake/lmdb/data.mdb"
        # Every copy of the id but the one in the next block.
        file.write_bytes(child.join(part.replace(block_id, bytes(32)) for part in file.read_bytes().split(child)))
        (line,) = self.audit("--to=9", status=2).objects
        self.assertEqual(line["result"], "misreported")
        self.assertNotIn("--fixed-difficulty", line["cause"])

    def test_a_failure_is_the_last_line_and_has_the_last_good_height(self) -> None:
        bad_input = bytes.fromhex(self.audit("--from=700", "--to=700", "--print-blocks").objects[0]["block_id"])
        error = api.Error(reason=api.ERROR_REASON_KEY_DOES_NOT_FIT, message="no room")
        self.server.item_error = lambda item: error if bad_input in item.input else None
        (failed,) = self.audit(status=2).objects
        self.assertEqual((failed["to"], failed["result"], failed["last_good_height"]), (700, "failed", 700))
        self.assertIn("block 701 could not be checked: no room", failed["cause"])
        for flags in (("--from=9", "--to=8"), ("--to=9999",), ("--expect-id=abcd",), ("--fixed-difficulty=0",)):
            self.assertEqual([line["result"] for line in self.audit(*flags, status=2).objects], ["failed"])

    def test_a_servers_false_or_incomplete_answer_is_no_verdict(self) -> None:
        def lie(**fields: object) -> Callable[[Any], None]:
            def tamper(response: api.VerifyResponse) -> None:
                for name, value in fields.items():
                    setattr(response.results[0], name, value)

            return tamper

        for tamper in (lie(hash=b""), lie(hash=b"\xff" * 32), lie(verdict=api.VERDICT_LOW_DIFFICULTY)):
            self.server.tamper = tamper
            (failed,) = self.audit("--from=2400", "--to=2400", "--print-blocks", status=2).objects
            self.assertEqual((failed["result"], failed.get("last_good_height")), ("failed", None))
            self.assertIn("answer is unsound", failed["cause"])

    def test_a_second_audit_cannot_use_the_state_file(self) -> None:
        first = self.start("--from=2499", "--follow", "--json", "--state", self.state)
        assert first.stdout
        self.assertEqual(json.loads(first.stdout.readline())["to"], TIP)
        (self.folder / "link").symlink_to(self.state)
        for name in (self.state, self.folder / "link"):
            self.assertIn("in use by another audit", self.audit("--from=2499", "--state", name, status=2).stderr)
        first.kill()
        first.wait()
        self.audit("--from=2499", "--state", self.state)
        self.assertEqual([file.name for file in self.folder.glob("state*")], ["state.json"])

    def test_a_resumed_audit_says_which_source_gave_which_blocks(self) -> None:
        (first,) = self.audit("--to=10", "--state", self.state).objects
        self.assertFalse(first.keys() & set(RESUMPTION))
        self.audit("--to=20", "--state", self.state)
        arguments = ("verify-chain", "--export", self.folder / "raw", *EPOCHS, "--state", self.state)
        (report,) = rxhash(self.address, *arguments, "--to=30", "--json").objects
        self.assertEqual((report["from"], report["resumed_from"]), (1, 21))
        self.assertEqual(report["earlier_runs"], [{"source": first["source"], "from": 1, "to": 20}])
        self.assertRegex(
            rxhash(self.address, *arguments, "--to=40").stdout,
            r"source +export .*, above height 30\n.* 1 to 20 from database .*\n.* 21 to 30 from export ",
        )

    def test_a_state_with_the_sources_difficulties_passes_for_no_network(self) -> None:
        self.audit("--to=10", "--network=other", "--state", self.state)
        self.assertIn("only --network other", self.audit("--state", self.state, status=2).stderr)
        (report,) = self.audit("--to=20", "--network=other", "--state", self.state).objects
        self.assertEqual((report["network"], report["difficulties"], report["valid_proofs"]), ("other", "reported", 20))

    def test_a_cut_export_is_checked_up_to_the_cut(self) -> None:
        file = self.folder / "raw"
        os.truncate(file, file.stat().st_size - 1)
        failed = rxhash(self.address, "verify-chain", "--export", file, *EPOCHS, "--json", status=2).objects[-1]
        self.assertEqual(failed["last_good_height"], TIP - 1)
        self.assertRegex(failed["cause"], rf"at offset \d+, the record of block {TIP}")

    def test_a_run_resumes_after_any_signal_with_the_same_report(self) -> None:
        (whole,) = self.audit().objects
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL):
            self.state.unlink(missing_ok=True)
            self.audit("--to=300", "--state", self.state)
            self.server.requests.clear()
            release = self.hold_server_after(500)
            process = self.start("--json", "--print-blocks", "--state", self.state, "--window=32")
            assert process.stdout
            while json.loads(process.stdout.readline())["height"] < 600:
                pass
            process.send_signal(number)
            process.send_signal(number)  # As `timeout` does.
            last = process.stdout.read().splitlines()[-1:]
            self.assertEqual(process.wait(), -number)
            release()
            resumed = self.audit("--state", self.state, "--print-blocks").objects
            self.assertEqual(lasting(resumed[-1]), lasting(whole))
            self.assertGreater(resumed[0]["height"], 300)
            if number != signal.SIGKILL:
                ending = json.loads(last[0])
                self.assertEqual((ending["result"], ending["cause"]), ("interrupted", f"stopped by {number.name}"))
                self.assertEqual(resumed[0]["height"], ending["last_good_height"] + 1)

    def test_the_next_day_checks_only_what_is_new_or_was_replaced(self) -> None:
        first = self.audit("--state", self.state).objects
        self.server.requests.clear()
        self.assertEqual(list(map(lasting, self.audit("--state", self.state).objects)), list(map(lasting, first)))
        self.make(TIP + 100, f"--fork_height={TIP - 999}")
        resumed = self.audit("--state", self.state)
        self.assertIn(f"checking again from height {TIP - 999}", resumed.stderr)
        self.assertEqual(proof_count(self.server), 1100)
        self.assertEqual(lasting(resumed.objects[0]), lasting(self.audit().objects[0]))

        self.make(TIP + 100, "--fork_height=1000")
        self.assertIn("forks too far back", self.audit("--state", self.state, status=2).stderr)

    def test_a_source_that_is_behind_the_state_fails_and_costs_it_nothing(self) -> None:
        self.audit("--to=100", "--state", self.state)
        before = self.state.read_text()
        run(BIN / "chain_bench", "make", f"--export={self.folder}/raw", "--blocks=99", "--seconds_per_block=90")
        flags = ("--export", self.folder / "raw", *EPOCHS, "--state", self.state)
        self.assertIn("behind the state file", rxhash(self.address, "verify-chain", *flags, status=2).stderr)
        self.assertEqual(self.state.read_text(), before)

    def test_a_state_of_another_audit_or_another_file_is_refused_and_kept(self) -> None:
        self.audit("--from=2000", "--state", self.state)
        good = self.state.read_text()
        cases = (
            (good, (), "made with --from 2000"),
            (good, ("--from=2000", "--to=2100"), "above --to"),
            (good, ("--from=2000", "--fixed-difficulty=1"), "another --fixed-difficulty"),
            (good.replace('"proof_count":501', '"proof_count":502'), ("--from=2000",), "checksum"),
            ("a shopping list\n", (), "is not an audit's state"),
        )
        for text, flags, cause in cases:
            self.state.write_text(text)
            self.assertIn(cause, self.audit("--state", self.state, *flags, status=2).stderr)
            self.assertEqual(self.state.read_text(), text)

    def test_a_full_disk_ends_the_run_at_once_and_loses_nothing(self) -> None:
        self.audit("--to=100", "--state", self.state)
        self.server.requests.clear()
        with Path("/dev/full").open("w") as full:
            process = self.start("--print-blocks", "--state", self.state, "--window=32", stdout=full)
            self.assertIn("the last good height is 100", process.communicate()[1])
        self.assertEqual(process.returncode, 2)

        process = self.start("--state", self.state, prefix=ON_FULL_DISK)
        self.assertIn("cannot write it", process.communicate()[1])
        self.assertEqual(process.returncode, 2)
        self.assertLess(proof_count(self.server), 500)
        resumed = self.audit("--state", self.state, "--print-blocks").objects
        self.assertEqual((resumed[0]["height"], resumed[-1]["valid_proofs"]), (101, TIP))

    def test_a_terminal_shows_the_height_and_the_time_left(self) -> None:
        screen, terminal = pty.openpty()
        self.addCleanup(os.close, screen)
        self.addCleanup(os.close, terminal)
        self.assertEqual(self.start("--to=50", stderr=terminal).wait(), 0)
        self.assertRegex(os.read(screen, 4096).decode(), r"height 1 of 50, .* left")

    def test_each_key_goes_to_one_server_and_all_work_at_once(self) -> None:
        servers = [self.server, self.enterContext(StandInServer(full_batch_size=64))]
        self.address = ",".join(server.address for server in servers)
        called = {server: threading.Event() for server in servers}

        def wait_for_the_other(mine: threading.Event, other: threading.Event) -> Callable[[object, object], None]:
            def before_batch(request: object, context: object) -> None:
                mine.set()
                assert other.wait(120)

            return before_batch

        for server, other in (servers, servers[::-1]):
            server.before_batch = wait_for_the_other(called[server], called[other])
        *blocks, _ = self.audit("--print-blocks", "--window=256").objects
        self.assertEqual([block["height"] for block in blocks], list(range(1, TIP + 1)))
        first, second = map(keys_of, servers)
        self.assertTrue(first and second)
        self.assertEqual((len(first | second), first & second), (TIP // EPOCH + 1, set()))

    def test_the_keys_of_a_lost_server_go_to_the_others(self) -> None:
        lost = self.enterContext(StandInServer(full_batch_size=64))
        failed = threading.Event()

        def fail_later(request: object, context: grpc.ServicerContext) -> None:
            if proof_count(lost) > 100:
                failed.set()
                refuse(context, grpc.StatusCode.UNAVAILABLE, "SHUTTING_DOWN")

        def wait_for_that(request: object, context: object) -> None:
            assert failed.wait(120)

        lost.before_batch = fail_later
        self.server.before_batch = wait_for_that
        self.address += f",{lost.address}"
        result = self.audit("--print-blocks", "--retry-for=0.2", "--window=256")
        self.assertEqual([block["height"] for block in result.objects[:-1]], list(range(1, TIP + 1)))
        self.assertIn(f"server {lost.address} gets no more keys", result.stderr)
