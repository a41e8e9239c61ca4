"""Long jobs against stand-in servers: pacing, refusals, lost answers and several servers."""

import os
import pty
import random
import subprocess
import threading
import time
import unittest

import grpc
from client_support import ENVIRONMENT, Run, command_line, free_ports, rxhash
from deploy_support import scratch_folder
from rxhash.v1 import rxhash_pb2 as api
from stand_in_server import StandInServer, fake_hash, refuse

UNAVAILABLE = grpc.StatusCode.UNAVAILABLE


def table(count: int) -> str:
    return "input\n" + "".join(f"{row:08x}\n" for row in range(count))


def hashes(count: int) -> list[str]:
    return [fake_hash(b"\xab", row.to_bytes(4, "big")).hex() for row in range(count)]


def hash_rows(server: str, count: int, *flags: str, status: int = 0) -> Run:
    return rxhash(server, "hash", "--key=ab", "--file=-", *flags, stdin=table(count), status=status)


class Gate:
    """Holds every batch until so many items are waiting, and notes the most that ever were."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.waiting = self.most = 0
        self.changed = threading.Condition()

    def __call__(self, request: api.HashRequest, context: grpc.ServicerContext) -> None:
        with self.changed:
            self.waiting += len(request.items)
            self.most = max(self.most, self.waiting)
            self.changed.notify_all()
            if not self.changed.wait_for(lambda: self.most >= self.count, timeout=120):
                refuse(context, grpc.StatusCode.ABORTED, "INTERNAL")
            self.waiting -= len(request.items)


class PacingTest(unittest.TestCase):
    def test_a_large_gpu_gets_60000_items_at_once(self) -> None:
        with StandInServer(full_batch_size=30000) as server:
            server.before_batch = Gate(60000)
            self.assertEqual(hash_rows(server.address, 70000).firsts, hashes(70000))
            self.assertEqual(server.requests[-1].routing.priority, api.PRIORITY_BULK)

    def test_the_queue_and_request_limits_are_kept(self) -> None:
        with StandInServer(full_batch_size=30000, queue_hashes=400, request_bytes=600) as server:
            server.before_batch = gate = Gate(100)
            self.assertEqual(hash_rows(server.address, 2000).firsts, hashes(2000))
            self.assertLessEqual(gate.most, 400)
            self.assertLessEqual(max(request.ByteSize() for request in server.requests), 600)

    def test_a_token_without_the_right_info_still_runs_a_job(self) -> None:
        with StandInServer() as server:
            server.before_info = lambda context: refuse(context, grpc.StatusCode.PERMISSION_DENIED, "PERMISSION_DENIED")
            self.assertEqual(hash_rows(server.address, 500).firsts, hashes(500))

    def test_one_stalled_batch_stops_the_reading(self) -> None:
        def stall_the_first(request: api.HashRequest, context: grpc.ServicerContext) -> None:
            if request.items[0].input == bytes(4):
                time.sleep(1)
                answered_meanwhile.append(sum(len(request.items) for request in server.requests))

        answered_meanwhile: list[int] = []
        with StandInServer() as server:
            server.before_batch = stall_the_first
            self.assertEqual(hash_rows(server.address, 2000, "--window=80").firsts, hashes(2000))
        self.assertLessEqual(answered_meanwhile[0], 3 * 80)

    def test_a_terminal_shows_progress(self) -> None:
        path = scratch_folder(self) / "table"
        path.write_text(table(50))
        terminal, stderr = pty.openpty()
        with StandInServer() as server, os.fdopen(terminal, "rb", 0) as screen, os.fdopen(stderr, "wb") as errors:
            command = command_line(server.address, "hash", "--key=ab", "--file", path)
            output = subprocess.check_output(command, stderr=errors, env=ENVIRONMENT, text=True)
            self.assertEqual(output.split(), hashes(50))
            self.assertRegex(screen.read(4096).decode(), r"\[[# ]+\] +\d+%  1 rows, \d+/s, \d+:\d\d:\d\d left")


class FaultsTest(unittest.TestCase):
    def setUp(self) -> None:
        self.server = self.enterContext(StandInServer())

    def test_refused_batches_and_items_are_sent_again(self) -> None:
        def refuse_some(request: api.HashRequest, context: grpc.ServicerContext) -> None:
            if rng.random() < 0.5:
                refuse(context, UNAVAILABLE, "QUEUE_FULL")

        rng = random.Random(1)
        self.server.before_batch = refuse_some
        self.server.item_error = lambda item: api.Error(retryable=True) if rng.random() < 0.1 else None
        self.assertEqual(hash_rows(self.server.address, 300).firsts, hashes(300))

    def test_an_item_that_keeps_failing_is_an_error_and_not_invalid(self) -> None:
        error = api.Error(reason=api.ERROR_REASON_OUT_OF_MEMORY, message="no\nroom", retryable=True)
        self.server.item_error = lambda item: error if item.input == b"\0\0\0\1" else None
        flags = ("--key=ab", "--difficulty=1", "--file=-", "--retry-for=0.1")
        run = rxhash(self.server.address, "verify", *flags, stdin=table(3), status=2)
        self.assertEqual(run.firsts, ["valid", "error", "valid"])
        self.assertEqual(run.rows[1], ["error", r"line 3: no\nroom"])

    def test_a_lasting_refusal_ends_the_job_after_the_rows_before_it(self) -> None:
        def refuse_row_40(request: api.HashRequest, context: grpc.ServicerContext) -> None:
            if any(item.input == (40).to_bytes(4, "big") for item in request.items):
                refuse(context, UNAVAILABLE, "QUEUE_FULL")

        self.server.before_batch = refuse_row_40
        run = hash_rows(self.server.address, 500, "--batch-size=1", "--retry-for=0.1", status=2)
        self.assertEqual(run.firsts, hashes(40))
        self.assertIn("stopped after row 40: refused: QUEUE_FULL", run.stderr)

    def test_the_timeout_ends_a_call(self) -> None:
        self.server.before_batch = lambda request, context: time.sleep(context.time_remaining() + 0.2)
        self.assertIn("Deadline", hash_rows(self.server.address, 1, "--timeout=0.5", status=2).stderr)

    def test_output_that_cannot_be_written_is_a_failure(self) -> None:
        command = command_line(self.server.address, "hash", "--key=ab", "--input=cd")
        with open("/dev/full", "w") as full:
            result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, env=ENVIRONMENT, text=True)
        self.assertEqual(result.returncode, 2)
        self.assertIn("cannot write the output", result.stderr)

    def test_a_broken_stream_resumes_at_the_next_nonce(self) -> None:
        def break_once(nonce: int, context: grpc.ServicerContext) -> None:
            if nonce in breaks:
                breaks.remove(nonce)
                context.abort(UNAVAILABLE, "lost")

        first = 2**32 - 100
        breaks = {first + 7, first + 8, first + 50, first + 99}
        self.server.before_nonce = break_once
        flags = ("--key=ab", f"--input={'00' * 76}", f"--first={first}", "--count=100", "--batch-size=30")
        expected = [[str(n), fake_hash(b"\xab", n.to_bytes(4, "little")).hex()] for n in range(first, 2**32)]
        self.assertEqual(rxhash(self.server.address, "nonces", *flags).rows, expected)
        self.assertEqual(breaks, set())
        self.assertIn(first + 50, [request.first_nonce for request in self.server.requests])

    def test_a_limit_ends_an_open_range(self) -> None:
        run = rxhash(self.server.address, "nonces", "--key=ab", f"--input={'00' * 76}", "--first=010", "--limit=3")
        self.assertEqual(run.firsts, ["10", "11", "12"])


class SeveralServersTest(unittest.TestCase):
    def test_work_goes_round_the_ready_servers_only(self) -> None:
        first, second, unready = (self.enterContext(StandInServer()) for _ in range(3))
        unready.ready = False
        gone = f"127.0.0.1:{free_ports(1)[0]}"
        servers = [gone, first.address, unready.address, second.address.replace("127.0.0.1", "localhost")]
        # In many windows, since one that leaves at once can go before every server is reached.
        self.assertEqual(hash_rows(",".join(servers), 3000, "--window=16").firsts, hashes(3000))
        self.assertEqual([bool(server.requests) for server in (first, second, unready)], [True, True, False])

    def test_a_name_is_resolved(self) -> None:
        with StandInServer() as server:
            self.assertEqual(hash_rows(server.address.replace("127.0.0.1", "localhost"), 2).firsts, hashes(2))

    def test_a_secret_given_in_place_of_its_file_is_not_printed(self) -> None:
        with StandInServer() as server:
            for flag in ("--token-file", "--tls-key", "--token"):
                message = hash_rows(server.address, 1, f"{flag}=secret", status=2).stderr
                self.assertIn(flag, message)
                self.assertNotIn("secret", message)

    def test_a_token_needs_tls_beyond_loopback(self) -> None:
        token = scratch_folder(self) / "token"
        token.write_text("sesame\n")
        with StandInServer() as server:
            for host in ("127.0.0.1", "localhost", "[::ffff:127.0.0.1]"):
                hash_rows(server.address.replace("127.0.0.1", host), 1, f"--token-file={token}")
            # This address reaches the same server, and is not spelled as loopback.
            other = server.address.replace("127.0.0.1", "0.0.0.0")
            server.requests.clear()
            for servers in (other, f"{server.address},{other}"):
                self.assertIn("--allow-insecure", hash_rows(servers, 1, f"--token-file={token}", status=2).stderr)
            self.assertEqual(server.requests, [])
            self.assertEqual(hash_rows(other, 1, f"--token-file={token}", "--allow-insecure").firsts, hashes(1))
            self.assertEqual(hash_rows(other, 1).firsts, hashes(1))

    def test_unix_sockets_are_servers_and_safe_for_a_token(self) -> None:
        folder = scratch_folder(self)
        (folder / "token").write_text("sesame name=pool-a may=hash\n")
        tokens: set[str] = set()
        servers = [self.enterContext(StandInServer(socket=str(folder / name))) for name in ("a.sock", "b 50%#?.sock")]
        for server in servers:
            server.before_batch = lambda _, context: tokens.add(dict(context.invocation_metadata())["authorization"])
        both = ",".join(server.address for server in servers)
        self.assertEqual(hash_rows(both, 2000, f"--token-file={folder}/token").firsts, hashes(2000))
        self.assertEqual((tokens, [bool(server.requests) for server in servers]), ({"Bearer sesame"}, [True, True]))
        self.assertEqual(hash_rows(f"unix://{folder}/a.sock", 1, f"--token-file={folder}/token").firsts, hashes(1))
        self.assertEqual([info["server"] for info in rxhash(both, "info", "--json").objects], both.split(","))
        for text, cause in (
            (f"unix:{folder}/none", "start rxhashd"),
            ("unix:", "1 to 107 bytes"),
            ("unix:" + "a" * 108, "1 to 107 bytes"),
            (f"{both},127.0.0.1:{free_ports(1)[0]}", "cannot have both"),
        ):
            self.assertIn(cause, hash_rows(text, 1, status=2).stderr)

    def test_a_missing_or_malformed_server_is_named(self) -> None:
        gone = f"127.0.0.1:{free_ports(1)[0]}"
        self.assertIn(f"cannot reach a ready server at {gone}", hash_rows(gone, 1, status=2).stderr)
        for text in ("127.0.0.1", "127.0.0.1:0", "127.0.0.1:65536", "::1:5", "a b:1"):
            self.assertIn("is not HOST:PORT", hash_rows(text, 1, status=2).stderr)


class InfoTest(unittest.TestCase):
    def setUp(self) -> None:
        self.server = self.enterContext(StandInServer())

    def test_problems_come_first(self) -> None:
        self.server.info.problems.add(code="device_out", message="gpu0 is out\x1b", advice="Restart the server")
        for flags in ((), ("--watch", "--count=1")):
            lines = rxhash(self.server.address, "info", *flags).stdout.splitlines()
            self.assertEqual(lines[1:3], [r"PROBLEM     gpu0 is out\x1b", "  advice    Restart the server"])

    def test_a_device_with_long_batches_is_never_over_100_percent_busy(self) -> None:
        def pass_a_second(context: grpc.ServicerContext) -> None:
            info.uptime.seconds += 1
            info.devices[0].busy_seconds = info.uptime.seconds // 3.4 * 3.4  # Its batches follow without a pause.

        info = self.server.info
        self.server.before_info = pass_a_second
        views = rxhash(self.server.address, "info", "--watch", "--interval=0", "--count=30").stdout
        busy = [int(line.split()[3]) for line in views.splitlines() if line.startswith("gpu0")]
        self.assertEqual((len(busy), max(busy)), (30, 100))
        self.assertGreater(min(busy[10:]), 60)
