"""One suite for every class of the installed Python and npm packages."""

import contextlib
import hashlib
import os
import tempfile
import threading
import unittest
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, ClassVar

import grpc
from client_support import free_ports, read_table, rxhash
from deploy_support import BLOCK_BLOB, BLOCK_DIFFICULTY, BLOCK_HASH, BLOCK_KEY, ROOT, needs, run, scratch_folder, serve
from drivers import Driver, Hasher, NotComputed, drive, proof
from rxhash.v1 import rxhash_pb2 as api
from stand_in_server import StandInServer, fake_hash, refuse

KEY, BLOB, HASH, DIFFICULTY = *map(bytes.fromhex, (BLOCK_KEY, BLOCK_BLOB, BLOCK_HASH)), int(BLOCK_DIFFICULTY)
BLOCK = bytes.fromhex(read_table(ROOT / "docs/examples/blocks.tsv")[1]["block"])
VALUE = int.from_bytes(HASH, "little")
REACHED = (2**256 - 1) // VALUE
NONCE = int.from_bytes(BLOB[39:43], "little")
ALGORITHM_FILE = str(ROOT / "docs/examples/wownero.json")

server = ""


def setUpModule() -> None:
    global server
    server = unittest.enterModuleContext(
        serve("--self-test=false", "--log-level=error", f"--algorithm-file={ALGORITHM_FILE}")
    ).grpc


class Behaviour(unittest.TestCase):
    language: ClassVar[str]
    class_name: ClassVar[str]
    driver: ClassVar[Driver]
    rx: ClassVar[Hasher]

    @classmethod
    def open(cls, **options: object) -> Hasher:
        return cls.driver.open(server, **options) if "Client" in cls.class_name else cls.driver.open(**options)

    @classmethod
    def setUpClass(cls) -> None:
        cls.driver = cls.enterClassContext(drive(cls.language, cls.class_name))
        # The asyncio class reads such files with the same code as the blocking one.
        cls.rx = cls.open(algorithm_files=[ALGORITHM_FILE]) if cls.class_name == "Engine" else cls.open()

    def fails(self, pattern: str) -> "unittest.case._AssertRaisesContext[NotComputed]":
        return self.assertRaisesRegex(NotComputed, pattern)

    def verdict(self, **options: object) -> str:
        return str(self.rx.call("verify", KEY, BLOB, **options)["verdict"])

    def test_hashes_and_verifies_a_share(self) -> None:
        self.assertEqual(self.rx.call("hash", KEY, BLOB), BLOCK_HASH)
        result = self.rx.call("verify", KEY, BLOB, difficulty=120_000, claimed_hash=HASH, block_difficulty=DIFFICULTY)
        commitment = hashlib.blake2b(BLOB + HASH, digest_size=32).hexdigest()
        self.assertEqual(
            result,
            {"valid": True, "verdict": "valid", "hash": BLOCK_HASH, "commitment": commitment}
            | {"reached_difficulty": REACHED, "meets_block_difficulty": True, "block_id": None, "height": None},
        )

    def test_an_invalid_share_is_a_verdict(self) -> None:
        low = self.rx.call("verify", KEY, BLOB, difficulty=REACHED + 1, block_difficulty=1)
        false = self.rx.call("verify", KEY, BLOB, difficulty=1, claimed_hash=bytes(32), block_difficulty=1)
        for result, verdict in ((low, "low_difficulty"), (false, "hash_mismatch")):
            said = [result[name] for name in ("valid", "verdict", "hash", "meets_block_difficulty")]
            self.assertEqual(said, [False, verdict, BLOCK_HASH, False])

    def test_reads_difficulties_of_128_bits_and_targets(self) -> None:
        exact = (2**64 - 1) // REACHED + 1
        for valid, too_high in (
            ({"difficulty": REACHED}, {"difficulty": 2**64 + 1}),
            ({"difficulty": hex(REACHED)}, {"difficulty": str(2**128 - 1)}),
            ({"target": VALUE.to_bytes(32, "big")}, {"target": (VALUE - 1).to_bytes(32, "big").hex()}),
            ({"target": exact.to_bytes(8, "little").hex()}, {"target": (exact - 1).to_bytes(8, "little")}),
        ):
            self.assertEqual((self.verdict(**valid), self.verdict(**too_high)), ("valid", "low_difficulty"), valid)
        self.assertEqual(self.verdict(target="b88d0600"), "valid")

    def test_refuses_what_it_could_only_guess_at(self) -> None:
        bad_values: list[dict[str, Any]] = [
            *({"difficulty": it} for it in (0, -1, 2**128, "1e5", "", " 1", "٣")),
            *({"target": it} for it in ("b88d06", "b88d060z", "00000000", "", b"b88d0600")),
            *({"difficulty": 1, "claimed_hash": it} for it in (b"", HASH[:31])),
            {"difficulty": 1, "target": "ffffffff"},
            {"difficulty": 1, "block_difficulty": 0},
            {},
        ]
        for options in bad_values:
            with self.subTest(options), self.fails("^invalid_argument"):
                self.verdict(**options)
        bad_types: list[dict[str, Any]] = [{"difficulty": it} for it in (1.5, 1e30, True)]
        for options in (*bad_types, {"difficulty": 1, "claimed_hash": BLOCK_HASH}, {"difficulty": 1, "claim": HASH}):
            with self.subTest(options), self.fails("^TypeError"):
                self.verdict(**options)
        for arguments in ((BLOCK_KEY, BLOB), (KEY, BLOCK_BLOB), (KEY, 76), (None, BLOB)):
            with self.subTest(arguments), self.fails("^TypeError"):
                self.rx.call("hash", *arguments)

    def test_what_cannot_be_computed_is_an_error_with_its_cause(self) -> None:
        for algorithm in ("rx/9", "rx/0\0"):
            with self.fails("^unknown_algorithm: .*rx/") as caught:
                self.verdict(difficulty=1, algorithm=algorithm)
            self.assertIs(caught.exception.retryable, False)
        with self.fails("^too_long: the key has 257 bytes"):
            self.rx.call("hash", bytes(257), BLOB)
        with self.fails("^malformed_block"):
            self.rx.call("verify_block", KEY, BLOCK[:-1], difficulty=1)

    def test_verifies_a_whole_block(self) -> None:
        result = self.rx.call("verify_block", KEY, BLOCK, difficulty=DIFFICULTY)
        expected = rxhash(server, "verify", "--key", BLOCK_KEY, "--block", BLOCK.hex(), "--difficulty", 1, "--json")
        said = [result[name] for name in ("valid", "hash", "height", "block_id")]
        self.assertEqual(said, [True, BLOCK_HASH, 3_000_000, expected.objects[0]["block_id"]])

    def test_proves_by_commitment_where_the_algorithm_does(self) -> None:
        result = self.rx.call("verify", KEY, BLOB, difficulty=1, algorithm="RandomV2")
        self.assertEqual(result["hash"], self.rx.call("hash", KEY, BLOB, algorithm="rx/2"))
        value = int.from_bytes(bytes.fromhex(result["commitment"]), "little")
        self.assertEqual(result["reached_difficulty"], (2**256 - 1) // value)
        cheap = self.rx.call("verify", KEY, BLOB, difficulty=2**100, claimed_hash=HASH, algorithm="rx/2")
        self.assertEqual((cheap["verdict"], cheap["hash"]), ("low_difficulty", None))

    def test_serves_an_algorithm_from_a_file(self) -> None:
        if "Engine" in self.class_name:
            with self.fails("^invalid_argument: .*missing.json: cannot read"):
                self.open(algorithm_files=["missing.json"])
        if self.class_name == "AsyncEngine":
            return
        result = self.rx.call("verify", b"test key 000", b"This is a test", difficulty=1, algorithm="example/wow")
        self.assertEqual(result["hash"], "aad997cb7bca0aa57d9fa6b3175381ece70766f882c5c925912793a9a6c569d9")

    def test_a_stream_keeps_its_order_and_goes_on_after_a_failure(self) -> None:
        good, bad = proof(key=KEY, blob=BLOB, difficulty=1), proof(key=KEY, blob=BLOB, difficulty=0)
        results = self.rx.stream(
            "verify_many",
            [
                proof(key=KEY, block=BLOCK[:-1], difficulty=1),
                good,
                proof(key=KEY, blob=BLOB, difficulty=1, algorithm="rx/9"),
                *[bad] * 70,
                proof(key=KEY, block=BLOCK, difficulty=2**70),
            ],
        )
        said = [it["failure"]["code"] if "failure" in it else it["verdict"] for it in results]
        self.assertEqual(
            said, ["malformed_block", "valid", "unknown_algorithm", *["invalid_argument"] * 70, "low_difficulty"]
        )
        self.assertIn("rx/9", results[2]["failure"]["message"])
        self.assertEqual(self.rx.stream("verify_many", []), [])

    def test_a_stream_of_hashes_ends_at_its_first_fault_and_loses_nothing_before_it(self) -> None:
        empty = self.rx.call("hash", KEY, b"")
        for fault, cause in ((bytes(70_000), "^too_long"), ("text", "^TypeError")):
            with self.fails(cause) as caught:
                self.rx.stream("hash_many", KEY, [BLOB, b"", fault, BLOB])
            self.assertEqual(caught.exception.values, [BLOCK_HASH, empty])

    def test_a_stream_reads_only_so_far_ahead(self) -> None:
        reply = self.rx.send("hash_many", KEY, {"$endless": BLOB}, take=2)
        self.assertEqual(reply["values"], [BLOCK_HASH] * 2)
        self.assertLess(reply["read_count"], 99 * 1024)

    def test_searches_a_range_of_nonces(self) -> None:
        blank = BLOB[:39] + bytes(4) + BLOB[43:]
        found = self.rx.stream("search", KEY, blank, target="b88d0600", first_nonce=NONCE - 33, nonce_count=35)
        self.assertEqual(found, [{"nonce": NONCE, "hash": BLOCK_HASH, "reached_difficulty": REACHED}])
        last = self.rx.stream("search", KEY, BLOB, difficulty=1, first_nonce=2**32 - 2, nonce_offset=0)
        self.assertEqual([match["nonce"] for match in last], [2**32 - 2, 2**32 - 1])
        self.assertEqual(last[1]["hash"], self.rx.call("hash", KEY, b"\xff" * 4 + BLOB[4:]))
        for options in ({"nonce_offset": 73}, {"nonce_count": 0}, {"first_nonce": 1, "nonce_count": 2**32}):
            with self.subTest(options), self.fails("^invalid_argument"):
                self.rx.stream("search", KEY, BLOB, difficulty=1, **options)

    def test_prepares_and_releases_a_key(self) -> None:
        def pins() -> list[str]:
            return [key["key"] for key in rxhash(server, "keys", "--json").objects if key["pinned"]]

        if "Client" in self.class_name:
            self.rx.call("prepare_key", KEY, pin_seconds=600)
            self.assertEqual(pins(), [BLOCK_KEY])
            self.rx.call("release_key", KEY)
            self.assertEqual(pins(), [])
            return
        # The budget holds one key, so a pin shows by shutting out another.
        rx = self.open(device="cpu", mode="light", memory_bytes=300 << 20)
        rx.call("prepare_key", b"one", pin=True, wait=False, algorithm="rx/arq")
        with self.fails("^key_does_not_fit"):
            rx.call("prepare_key", b"two", pin=True, algorithm="rx/arq")
        rx.call("release_key", b"one", algorithm="rx/arq")
        rx.call("prepare_key", b"two", pin=True, algorithm="rx/arq")
        with self.fails("^mode_unavailable"):
            rx.call("prepare_key", b"two", dataset=True, algorithm="rx/arq")
        rx.call("close")

    def test_nothing_works_once_it_is_closed(self) -> None:
        rx = self.open()
        rx.call("close")
        rx.call("close")
        for method, blob in (("hash", BLOB), ("hash_many", [BLOB])):
            with self.fails("^closed"):
                rx.stream(method, KEY, blob)

    @unittest.skipUnless("RXHASH_TEST_DATA" in os.environ, "RXHASH_TEST_DATA is not set")
    def test_verifies_real_shares_of_p2pool(self) -> None:
        rows = read_table(Path(os.environ["RXHASH_TEST_DATA"]) / "p2pool_shares.tsv")
        rows = rows if "RXHASH_TEST_FULL" in os.environ else rows[::128]
        shares = [(bytes.fromhex(it["seed_hash"]), bytes.fromhex(it["hashing_blob"]), it["difficulty"]) for it in rows]
        shares.append((shares[0][0], shares[0][1][:-1] + b"\x7f", shares[0][2]))
        results = self.rx.stream("verify_many", [proof(key=k, blob=b, difficulty=d) for k, b, d in shares])
        self.assertEqual([result["verdict"] for result in results], ["valid"] * len(rows) + ["low_difficulty"])


class ClientBehaviour(Behaviour):
    """What only a Client meets: servers that fail, lie, or want proof of who is calling."""

    def stand_in(self, request_bytes: int = 1 << 20) -> StandInServer:
        return self.enterContext(StandInServer(request_bytes=request_bytes))

    def connect(self, servers: object, **options: object) -> Hasher:
        rx = self.driver.open(servers, **options)
        self.addCleanup(rx.call, "close")
        return rx

    def test_refuses_an_answer_that_does_not_follow_from_its_hash(self) -> None:
        stand_in = self.stand_in()
        rx = self.connect(stand_in.address)

        def setter(name: str, value: object) -> Callable[[Any], object]:
            return lambda response: setattr(response.results[0], name, value)

        self.assertTrue(rx.call("verify", KEY, BLOB, difficulty=1000)["valid"])
        for number, tamper in enumerate(
            (
                setter("verdict", api.VERDICT_LOW_DIFFICULTY),
                setter("verdict", api.VERDICT_UNSPECIFIED),
                setter("hash", b"\xff" * 32),
                setter("hash", b""),
                setter("commitment", bytes(32)),
                setter("reached_difficulty", "1000"),
                setter("meets_block_difficulty", True),
                lambda response: setattr(response.results[0].error, "message", "and a verdict"),
                lambda response: response.results.pop(),
                lambda response: response.results.append(response.results[0]),
            )
        ):
            stand_in.tamper = tamper
            with self.subTest(number), self.fails("^unsound_answer"):
                rx.call("verify", KEY, BLOB, difficulty=1000)

        stand_in.tamper = setter("verdict", api.VERDICT_VALID)
        with self.fails("^unsound_answer.*hash_mismatch"):
            rx.call("verify", KEY, BLOB, difficulty=1, claimed_hash=HASH)
        with self.fails("^unsound_answer.*another block"):
            rx.call("verify_block", KEY, BLOCK, difficulty=1)
        stand_in.tamper = setter("hash", bytes(31))
        with self.fails("^unsound_answer"):
            rx.call("hash", KEY, BLOB)

    def test_refuses_a_search_whose_nonces_are_wrong(self) -> None:
        stand_in = self.stand_in()
        rx = self.connect(stand_in.address)
        tampers: dict[str, Callable[[Any], object]] = {
            "left out": lambda response: response.results.pop(),
            "out of range": lambda response: setattr(response.results[0], "nonce", 9),
            "difficulty reached": lambda response: setattr(response.results[0], "reached_difficulty", "0"),
        }
        for cause, stand_in.tamper in tampers.items():  # noqa: B020
            with self.fails(f"^unsound_answer.*{cause}"):
                rx.stream("search", KEY, BLOB, difficulty=1, nonce_count=2)

    def test_sends_again_only_what_may_then_succeed(self) -> None:
        stand_in = self.stand_in()
        rx = self.connect(stand_in.address)
        refusals = ["QUEUE_FULL", "SHUTTING_DOWN"]
        errors = {b"1": [api.Error(reason=api.ERROR_REASON_DEVICE_FAILED, retryable=True)]}
        errors[b"2"] = [api.Error(reason=api.ERROR_REASON_KEY_DOES_NOT_FIT)]
        stand_in.before_batch = lambda _, it: (
            refuse(it, grpc.StatusCode.UNAVAILABLE, refusals.pop()) if refusals else None
        )
        stand_in.item_error = lambda item: errors[item.input].pop() if errors.get(item.input) else None
        results = rx.stream("verify_many", [proof(key=KEY, blob=blob, difficulty=1) for blob in (b"0", b"1", b"2")])
        self.assertEqual([it.get("valid") or it["failure"]["code"] for it in results], [True, True, "key_does_not_fit"])
        sent = sorted(item.input for request in stand_in.requests for item in request.items)
        self.assertEqual(sent, [b"0", b"1", b"1", b"2"])

        stand_in.before_batch = lambda _, context: refuse(context, grpc.StatusCode.UNAVAILABLE, "QUEUE_FULL")
        with self.fails("^busy") as caught:
            self.connect(stand_in.address, retry_for=0.1).call("hash", KEY, BLOB)
        self.assertIs(caught.exception.retryable, True)

    def test_goes_round_its_servers_and_past_a_bad_one(self) -> None:
        good, bad = self.stand_in(), self.stand_in()
        thaw = threading.Event()
        self.addCleanup(thaw.set)

        def outcomes(fault: Callable[[grpc.ServicerContext], object]) -> tuple[list[str], int]:
            """What becomes of four shares, and how many of them the bad server was sent."""
            calls, said = [], []

            def fail(request: object, context: grpc.ServicerContext) -> None:
                calls.append(request)
                fault(context)

            bad.before_batch = fail
            rx = self.connect([bad.address, good.address], timeout=6)
            for _ in range(4):
                try:
                    said.append(rx.call("verify", KEY, BLOB, difficulty=1)["verdict"])
                except NotComputed as error:
                    said.append(str(error).split(":")[0])
            return said, len(calls)

        internal = grpc.StatusCode.INTERNAL
        self.assertEqual(outcomes(lambda context: thaw.wait()), (["valid"] * 4, 1))
        self.assertEqual(outcomes(lambda context: context.abort(internal, "a proxy's reset")), (["valid"] * 4, 2))
        self.assertEqual(outcomes(lambda it: refuse(it, internal, "INTERNAL")), (["internal", "valid"] * 2, 2))

    def test_does_not_wait_for_a_server_that_was_never_there(self) -> None:
        absent = f"127.0.0.1:{free_ports(1)[0]}"
        with self.fails(f"^unavailable: {absent}"):
            self.connect(absent, retry_for=3600).call("hash", KEY, BLOB)
        both = self.connect(f"{absent}, {server}")
        self.assertEqual(both.call("hash", KEY, BLOB), BLOCK_HASH)
        with self.fails(f"^unavailable: {absent}"):
            both.call("prepare_key", KEY)

    def test_cuts_a_stream_into_batches_that_the_server_takes(self) -> None:
        stand_in = self.stand_in(request_bytes=4096)
        blobs = [number.to_bytes(200, "big") for number in range(300)]
        hashes = self.connect(stand_in.address).stream("hash_many", KEY, blobs)
        self.assertEqual(hashes, [fake_hash(KEY, blob).hex() for blob in blobs])
        self.assertLessEqual(max(request.ByteSize() for request in stand_in.requests), 4096)
        self.assertGreater(max(len(request.items) for request in stand_in.requests), 1)
        self.assertEqual({request.routing.priority for request in stand_in.requests}, {api.PRIORITY_BULK})

    def test_refuses_bad_addresses_and_a_token_in_the_clear(self) -> None:
        for servers in (f"{server}:", f"{server}00", f"http://{server}", f"[{server}]", "unix:", list[str]()):
            with self.subTest(servers), self.fails("^invalid_argument"):
                self.driver.open(servers)
        beyond = server.replace("127.0.0.1", "0.0.0.0")  # Not a loopback address, though it leads to our own server.
        for servers in (beyond, [server, beyond]):
            with self.subTest(servers), self.fails("^invalid_argument: without TLS, the token would cross"):
                self.driver.open(servers, token="secret")
        with self.fails("^invalid_argument: the token"):
            self.driver.open(server, token="secret\n")

    @contextlib.contextmanager
    def guarded_server(self, *arguments: str | Path) -> Iterator[str]:
        tokens = scratch_folder(self) / "tokens"
        tokens.write_text("only-verifies name=pool may=verify\n")
        with serve("--self-test=false", "--log-level=error", "--token-file", tokens, *arguments) as addresses:
            yield addresses.grpc

    def check_token(self, address: str, **options: object) -> None:
        """A claim that fails on its commitment needs no key to be built."""
        share = proof(key=KEY, blob=BLOB, difficulty=2**100, claimed_hash=HASH, algorithm="rx/2")
        rx = self.connect(address, token="only-verifies", **options)
        self.assertEqual(rx.stream("verify_many", [share])[0]["verdict"], "low_difficulty")
        with self.fails("^permission_denied"):
            rx.call("hash", KEY, BLOB)
        with self.fails("^unauthenticated"):
            self.connect(address, token="wrong", **options).call("hash", KEY, BLOB)

    def test_sends_a_token_over_a_unix_socket(self) -> None:
        address = f"unix:{self.enterContext(tempfile.TemporaryDirectory(dir='/tmp'))}/rxhash.sock"
        with self.guarded_server(f"--listen={address}"):
            self.check_token(address)

    @needs("openssl")
    def test_uses_mutual_tls(self) -> None:
        certificate, key = (str(scratch_folder(self) / name) for name in ("certificate.pem", "key.pem"))
        request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=rxhash"
        run(*request.split(), "-addext", "subjectAltName=IP:127.0.0.1,DNS:rx.test", "-keyout", key, "-out", certificate)
        files = {"ca": certificate, "certificate": certificate, "key": key}
        with self.guarded_server(
            "--tls-cert", certificate, "--tls-key", key, "--tls-client-ca", certificate
        ) as address:
            self.check_token(address, tls={"$tls": files})
            self.check_token(address, tls={"$tls": files | {"server_name": "rx.test"}})
            for tls in (True, {"$tls": {"ca": certificate}}, {"$tls": files | {"server_name": "other.test"}}):
                with self.subTest(tls), self.fails("^unavailable"):
                    self.connect(address, tls=tls, token="only-verifies").call("hash", KEY, BLOB)


class PythonEngineTest(Behaviour):
    language, class_name = "python", "Engine"


class PythonAsyncEngineTest(Behaviour):
    language, class_name = "python", "AsyncEngine"


class NodeEngineTest(Behaviour):
    language, class_name = "node", "Engine"


class PythonClientTest(ClientBehaviour):
    language, class_name = "python", "Client"


class PythonAsyncClientTest(ClientBehaviour):
    language, class_name = "python", "AsyncClient"


class NodeClientTest(ClientBehaviour):
    language, class_name = "node", "Client"


del Behaviour, ClientBehaviour  # Or unittest would run them too.
