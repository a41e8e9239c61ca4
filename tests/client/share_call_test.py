"""The client's non-blocking call for one share, against stand-in servers."""

import collections
import subprocess
import threading
import unittest
from collections.abc import Callable

import grpc
from client_support import free_ports
from deploy_support import BIN
from rxhash.v1 import rxhash_pb2 as api
from stand_in_server import StandInServer, fake_hash, refuse


def hashes(count: int) -> list[str]:
    return [fake_hash(b"k", str(index).encode()).hex() for index in range(count)]


class ShareCallTest(unittest.TestCase):
    def drive(
        self, address: str, count: int, plan: str, retry_ms: int = 60000, once_started: Callable[[], object] = list
    ) -> list[str]:
        command = [str(BIN / "share_driver"), address, str(count), str(retry_ms), plan]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as driver:
            assert driver.stdin and driver.stdout
            self.assertEqual(driver.stdout.readline(), "started\n")
            once_started()
            driver.stdin.close()
            outcomes: list[str] = driver.stdout.read().splitlines()
        self.assertEqual(driver.returncode, 0)
        return outcomes

    def test_shares_start_before_any_is_answered_and_outlive_their_client(self) -> None:
        for plan in ("wait", "drop"):
            with StandInServer() as server:
                release = threading.Event()

                def hold(*_: object, release: threading.Event = release) -> None:
                    release.wait(120)

                server.before_batch = hold
                self.assertEqual(self.drive(server.address, 300, plan, once_started=release.set), hashes(300))

    def test_a_callback_starts_the_next_share_even_while_no_server_is_healthy(self) -> None:
        with StandInServer() as server:
            server.ready = False
            self.assertEqual(self.drive(server.address, 20, "chain"), hashes(20))

    def test_refusals_and_retryable_errors_are_repeated_and_other_errors_are_not(self) -> None:
        attempts: collections.Counter[bytes] = collections.Counter()

        def refuse_at_first(request: api.VerifyRequest, context: grpc.ServicerContext) -> None:
            attempts[request.items[0].input] += 1
            if request.items[0].input == b"0" and attempts[b"0"] <= 5:
                refuse(context, grpc.StatusCode.UNAVAILABLE, "QUEUE_FULL")

        def error(item: api.VerifyItem) -> api.Error | None:
            if item.input == b"1" and attempts[b"1"] <= 2:
                return api.Error(message="no memory", retryable=True)
            return api.Error(message="bad share") if item.input == b"2" else None

        with StandInServer() as server:
            server.before_batch, server.item_error = refuse_at_first, error
            self.assertEqual(self.drive(server.address, 3, "wait"), [*hashes(2), "bad share"])
            self.assertEqual(attempts, {b"0": 6, b"1": 3, b"2": 1})

    def test_a_valid_verdict_without_a_hash_is_no_verdict(self) -> None:
        with StandInServer() as server:
            server.tamper = lambda response: response.results[0].ClearField("hash")
            self.assertEqual(self.drive(server.address, 1, "wait"), ["DATA_LOSS"])

    def test_it_gives_up(self) -> None:
        self.assertEqual(self.drive(f"127.0.0.1:{free_ports(1)[0]}", 2, "wait"), ["UNAVAILABLE"] * 2)
        with StandInServer() as server:
            server.item_error = lambda item: api.Error(message="no memory", retryable=True)
            self.assertEqual(self.drive(server.address, 1, "wait", retry_ms=100), ["no memory"])

    def test_cancelling_ends_a_call_at_the_server_and_one_between_attempts(self) -> None:
        held, repeated, release = threading.Event(), threading.Semaphore(0), threading.Event()

        def hold_the_first(request: api.VerifyRequest, context: grpc.ServicerContext) -> None:
            if request.items[0].input == b"0":
                held.set()
                release.wait(120)
            repeated.release()

        def until_both_wait() -> None:
            self.assertTrue(held.wait(120) and all(repeated.acquire(timeout=120) for _ in range(4)))

        with StandInServer() as server:
            server.before_batch = hold_the_first
            server.item_error = lambda item: api.Error(message="no memory", retryable=True)
            self.assertEqual(self.drive(server.address, 2, "cancel", once_started=until_both_wait), ["CANCELLED"] * 2)
            release.set()
