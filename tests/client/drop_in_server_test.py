"""Our librandomx.so.0 with RXHASH_DROP_IN_SERVER. The stand-in's hashes are not RandomX's, and so show who computed."""

import os
import signal
import subprocess
import sys
import threading
import time
import unittest
from pathlib import Path

import grpc
from client_support import ENVIRONMENT, free_ports
from deploy_support import run, scratch_folder, serve
from randomx_library import build_guest
from rxhash.v1 import rxhash_pb2 as api
from stand_in_server import StandInServer, fake_hash, refuse

KEY, INPUT = "test key 000", "This is a test"
HASH = "639183aae1bf4c9a35884cb46b09cad9175f04efd7684e7262a0ac1c2f0b4e3f"
STAND_IN_HASH = fake_hash(KEY.encode(), INPUT.encode()).hex()
CACHE_MIB = 256
LOCALLY = "rxhash's librandomx: computing locally until the server answers: "
REJECTED = "rxhash's librandomx: computing a hash locally that the server cannot take "
AGAIN = "rxhash's librandomx: the server answers again"


class Program:
    """A running drop_in_caller.py."""

    def __init__(self, test: unittest.TestCase, server: str, kind: str = "light", **variables: object) -> None:
        self._errors = test.enterContext((scratch_folder(test) / "errors").open("w"))
        settings = {"RXHASH_DROP_IN_SERVER": server, "RXHASH_CLIENT_TIMEOUT": 120} | variables
        command = [sys.executable, "-B", str(Path(__file__).with_name("drop_in_caller.py")), kind, KEY]
        environment = ENVIRONMENT | {name: str(value) for name, value in settings.items()}
        environment["RXHASH_BUILD_DIR"] = os.environ["RXHASH_BUILD_DIR"]
        pipe = subprocess.PIPE
        self.process = test.enterContext(
            subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=self._errors, env=environment, text=True)
        )
        self.peak_mib = 0
        self._server = server

    def hashes(self, *inputs: str) -> list[str]:
        assert self.process.stdin and self.process.stdout
        print(*inputs, sep="\t", file=self.process.stdin, flush=True)
        *hashes, peak = str(self.process.stdout.readline()).split()
        self.peak_mib = int(peak)
        return hashes

    def hash(self) -> str:
        return self.hashes(INPUT)[0]

    def await_server(self) -> None:
        for _ in range(600):
            if self.hash() == STAND_IN_HASH:
                return
            time.sleep(0.2)
        raise AssertionError(f"the server was never asked again: {self.notices}")

    @property
    def notices(self) -> list[str]:
        return Path(self._errors.name).read_text().splitlines()

    @property
    def relay(self) -> int:
        return int(run("pgrep", "--newest", "--full", f"/rxhash relay --server={self._server} "))


def has_ended(process: int) -> bool:
    try:
        return Path(f"/proc/{process}/stat").read_text().split()[2] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


class DropInServerTest(unittest.TestCase):
    def assert_one_notice(self, program: Program, cause: str) -> None:
        self.assertEqual(len(program.notices), 1, program.notices)
        self.assertRegex(program.notices[0], f"^{LOCALLY}.*{cause}")

    def assert_ends(self, relay: int) -> None:
        for _ in range(600):
            if has_ended(relay):
                return
            time.sleep(0.1)
        self.fail("the relay is still running")

    def test_every_hash_comes_from_the_servers_cpu_and_no_cache_is_built(self) -> None:
        server = self.enterContext(StandInServer())
        inputs = ["", "x" * 65536, *map(str, range(100))]
        for kind, algorithm in [("light", "rx/0"), ("fast", "rx/0"), ("v2", "rx/2")]:
            program = Program(self, server.address, kind)
            expected = [fake_hash(KEY.encode(), text.encode(), algorithm).hex() for text in inputs]
            self.assertEqual(program.hashes(*inputs), expected)
            self.assertLess(program.peak_mib, CACHE_MIB / 2)
            self.assertEqual(program.notices, [])
        self.assertEqual({request.routing.device_kind for request in server.requests}, {api.DEVICE_KIND_CPU})

    def test_a_unix_socket_is_safe_for_hashes_and_a_token(self) -> None:
        server = self.enterContext(StandInServer(socket=str(scratch_folder(self) / "socket")))
        program = Program(self, server.address, RXHASH_CLIENT_TOKEN="sesame")
        self.assertEqual((program.hash(), program.notices), (STAND_IN_HASH, []))

    def test_the_command_lines_server_is_never_asked(self) -> None:
        ours, theirs = self.enterContext(StandInServer()), self.enterContext(StandInServer())
        for server, digest in [("", HASH), (ours.address, STAND_IN_HASH)]:
            program = Program(self, server, RXHASH_SERVER=theirs.address)
            self.assertEqual((program.hash(), program.notices, theirs.requests), (digest, [], []))

    def test_the_token_of_the_command_lines_server_goes_to_no_other(self) -> None:
        server = self.enterContext(StandInServer())
        tokens = []
        server.before_batch = lambda _, context: tokens.append(dict(context.invocation_metadata()).get("authorization"))
        for command_lines, notice_count in [(server.address, 0), (f"127.0.0.1:{free_ports(1)[0]}", 1)]:
            program = Program(self, server.address, RXHASH_SERVER=command_lines, RXHASH_CLIENT_TOKEN="secret")
            self.assertEqual((program.hash(), len(program.notices)), (STAND_IN_HASH, notice_count))
        self.assertIn("sending no token, since RXHASH_SERVER names another server", program.notices[0])
        self.assertEqual(tokens, ["Bearer secret", None])

    def test_no_hash_comes_in_the_clear_from_beyond_loopback_unless_that_is_allowed(self) -> None:
        server = self.enterContext(StandInServer())
        address = server.address.replace("127.0.0.1", "0.0.0.0")  # The same server, by a name that is not loopback's.
        program = Program(self, address)
        self.assertEqual((program.hash(), server.requests), (HASH, []))
        self.assert_one_notice(program, "without TLS.*RXHASH_CLIENT_ALLOW_INSECURE")
        self.assertEqual(Program(self, address, RXHASH_CLIENT_ALLOW_INSECURE="true").hash(), STAND_IN_HASH)

    def test_a_program_may_cancel_a_thread_fork_while_the_relay_starts_and_wait_for_all_its_children(self) -> None:
        guest = build_guest(scratch_folder(self))
        server = self.enterContext(StandInServer())
        environment = ENVIRONMENT | {"RXHASH_DROP_IN_SERVER": server.address, "RXHASH_CLIENT_TIMEOUT": "100"}
        for deed in ["cancel", "fork", "wait"]:
            with self.subTest(deed):
                result = subprocess.run([guest, deed], env=environment, capture_output=True, text=True, check=False)
                outcome = (result.returncode, result.stdout.split(), result.stderr)
                self.assertEqual(outcome, (0, [STAND_IN_HASH] * 2, ""))

    def test_every_kind_of_failure_is_one_notice_and_then_the_server_is_tried_again(self) -> None:
        server = self.enterContext(StandInServer())
        program = Program(self, server.address, "fast")
        faults = {
            "refused: UNAUTHENTICATED": (
                "before_batch",
                lambda request, context: refuse(context, grpc.StatusCode.UNAUTHENTICATED, "UNAUTHENTICATED"),
            ),
            "two lines": ("item_error", lambda item: api.Error(message="two\nlines", retryable=True)),
        }
        for count, (cause, (hook, fault)) in enumerate(faults.items()):
            sound = getattr(server, hook)
            setattr(server, hook, fault)
            self.assertEqual(program.hashes(*[INPUT] * 4) + [program.hash()], [HASH] * 5)
            setattr(server, hook, sound)
            program.await_server()
            self.assertEqual(program.notices[2 * count :], [LOCALLY + cause, AGAIN])

    def test_a_request_that_the_server_cannot_take_is_no_outage(self) -> None:
        server = self.enterContext(StandInServer())
        server.item_error = lambda item: api.Error(message="never") if item.input == INPUT.encode() else None

        def refuse_long_input(request: api.HashRequest, context: grpc.ServicerContext) -> None:
            if request.items[0].input == b"long":
                refuse(context, grpc.StatusCode.INVALID_ARGUMENT, "INPUT_TOO_LONG")

        server.before_batch = refuse_long_input
        program = Program(self, server.address)
        past_the_buffer = "x" * int(Path("/proc/sys/net/core/wmem_default").read_text())
        for text in [past_the_buffer, "long", *[INPUT] * 10]:
            digest = program.hashes(text)[0]
            self.assertEqual(digest == HASH, text == INPUT)
            self.assertEqual(program.hashes("fine"), [fake_hash(KEY.encode(), b"fine").hex()])
        too_long = f"{len(past_the_buffer)} bytes do not fit in a socket's buffer"
        self.assertEqual(program.notices, [f"{REJECTED}(1 so far): {too_long}", f"{REJECTED}(10 so far): never"])

    def test_a_token_that_has_changed_is_read_again(self) -> None:
        server = self.enterContext(StandInServer())
        token = scratch_folder(self) / "token"
        token.write_text("old")

        def check_token(request: object, context: grpc.ServicerContext) -> None:
            if ("authorization", f"Bearer {token.read_text()}") not in context.invocation_metadata():
                refuse(context, grpc.StatusCode.UNAUTHENTICATED, "UNAUTHENTICATED")

        server.before_batch = check_token
        program = Program(self, server.address, RXHASH_CLIENT_TOKEN_FILE=token)
        self.assertEqual(program.hash(), STAND_IN_HASH)
        token.write_text("new")
        self.assertEqual(program.hash(), HASH)
        program.await_server()

    def test_a_program_may_close_the_relays_socket_and_reuse_its_number(self) -> None:
        program = Program(self, self.enterContext(StandInServer()).address)
        self.assertEqual(program.hash(), STAND_IN_HASH)
        self.assertEqual(program.hashes("reopen"), [fake_hash(KEY.encode(), b"reopen").hex()])
        self.assertEqual(program.notices, [])

    def test_a_silent_server_is_given_up_on_and_a_hung_relay_is_replaced(self) -> None:
        server = self.enterContext(StandInServer())
        woken = threading.Event()
        self.addCleanup(woken.set)

        def sleep(request: object, context: object) -> None:
            woken.wait()

        server.before_batch = sleep
        program = Program(self, server.address, RXHASH_CLIENT_TIMEOUT=1.5)
        self.assertEqual(program.hash(), HASH)
        self.assert_one_notice(program, "no answer came in 1500 ms")
        woken.set()
        relay = program.relay
        os.kill(relay, signal.SIGSTOP)
        program.await_server()
        self.assert_ends(relay)

    def test_an_absent_server_and_a_missing_token_are_named(self) -> None:
        address = f"127.0.0.1:{free_ports(1)[0]}"
        for cause, variables in [(address, {}), ("--token-file", {"RXHASH_CLIENT_TOKEN_FILE": "/no/such/file"})]:
            program = Program(self, address, "light", **variables)
            self.assertEqual([program.hash(), program.hash()], [HASH] * 2)
            self.assert_one_notice(program, cause)

    def test_the_relay_is_replaced_if_it_dies_and_ends_with_the_program(self) -> None:
        program = Program(self, self.enterContext(StandInServer()).address)
        self.assertEqual(program.hash(), STAND_IN_HASH)
        os.kill(program.relay, signal.SIGKILL)
        program.await_server()
        relay = program.relay
        program.process.kill()
        self.assert_ends(relay)

    def test_a_program_that_adopts_the_relay_is_left_no_zombie(self) -> None:
        program = Program(self, self.enterContext(StandInServer()).address)
        program.hashes("adopt")
        relay = program.relay
        os.kill(relay, signal.SIGKILL)
        program.await_server()
        self.assertFalse(Path(f"/proc/{relay}").exists())

    def test_a_real_server_with_tls_and_a_token(self) -> None:
        folder = scratch_folder(self)
        certificate, key, tokens = folder / "certificate", folder / "key", folder / "tokens"
        request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=hashes.example"
        name = "subjectAltName=DNS:hashes.example"
        run("openssl", *request.split(), "-addext", name, "-out", certificate, "-keyout", key)
        tokens.write_text("a-token-that-is-long-enough\n")
        server = self.enterContext(serve("--tls-cert", certificate, "--tls-key", key, "--token-file", tokens))
        program = Program(
            self,
            server.grpc,
            RXHASH_CLIENT_TLS_CA=certificate,
            RXHASH_CLIENT_TLS_SERVER_NAME="hashes.example",
            RXHASH_CLIENT_TOKEN_FILE=tokens,
        )
        self.assertEqual(program.hash(), HASH)
        self.assertEqual(program.notices, [])
        self.assertLess(program.peak_mib, CACHE_MIB / 2)
