"""What pools call without our client: JSON, the pool port and calc_pow, on real hashes."""

import contextlib
import http.client
import json
import signal
import socket
import subprocess
import time
import unittest
from pathlib import Path
from typing import IO, ClassVar

import grpc
import yaml
from client_support import ENVIRONMENT, free_ports, read_table
from deploy_support import (
    BIN,
    BLOCK_BLOB,
    BLOCK_DIFFICULTY,
    BLOCK_HASH,
    BLOCK_KEY,
    DEPLOY,
    ROOT,
    SMALL_SERVER,
    Addresses,
    background,
    needs,
    read_until,
    scratch_folder,
    serve,
)
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from monero_node import LOGIN, WALLET, Json, monerod
from rxhash.v1 import rxhash_pb2 as api
from rxhash.v1.rxhash_pb2_grpc import RxHashServiceStub

try:
    import jsonschema
except ImportError:
    jsonschema = None

BLOCK = read_table(ROOT / "docs/examples/blocks.tsv")[1]["block"]
OPENAPI_TEXT = (ROOT / "docs/openapi.yaml").read_text()
OPENAPI = yaml.safe_load(OPENAPI_TEXT)
OPENAPI_SCHEMA = Path("/usr/share/openapi-specification/schemas/v3.0/schema.yaml")
FRONTS = ("--self-test=false", "--http-listen=127.0.0.1:0", "--pool-listen=127.0.0.1:0", "--log-level=error")
CALC_POW = {"major_version": 16, "height": 3_000_000, "block_blob": BLOCK_BLOB, "seed_hash": BLOCK_KEY}

SHARES = {
    "key": BLOCK_KEY,
    "difficulty": 100_000,
    "block_difficulty": BLOCK_DIFFICULTY,
    "routing": {"mode": "MODE_LIGHT"},
    "items": [
        {"input": BLOCK_BLOB.upper(), "claimed_hash": BLOCK_HASH},
        {"block": BLOCK, "block_difficulty": "0x" + "f" * 32},
        {"input": BLOCK_BLOB, "claimed_hash": "00" * 32},
        {"input": BLOCK_BLOB, "algorithm": "rx/2", "target": "00" * 32},
        {"input": BLOCK_BLOB, "algorithm": "cn/r"},
        {"block": BLOCK[:-2]},
        {},
    ],
}


def call(address: str, path: str, body: Json = None) -> tuple[int, str]:
    with contextlib.closing(http.client.HTTPConnection(address)) as connection:
        text = body if body is None or isinstance(body, str) else json.dumps(body)
        connection.request("GET" if body is None else "POST", path, text)
        response = connection.getresponse()
        return response.status, response.read().decode()


def for_grpc(value: Json, message: Descriptor) -> Json:
    """A request in our JSON, as the arguments of its message."""

    def convert(field: FieldDescriptor, given: Json) -> Json:
        if isinstance(given, list):
            return [convert(field, item) for item in given]
        if field.message_type:
            return for_grpc(given, field.message_type)
        if field.type == field.TYPE_BYTES:
            return bytes.fromhex(given)
        return str(given) if field.type == field.TYPE_STRING else given

    return {name: convert(message.fields_by_name[name], given) for name, given in value.items()}


def as_json(message: Json) -> Json:
    """A response in our JSON, without the fields that are false."""

    def convert(field: FieldDescriptor, value: Json) -> Json:
        if field.message_type:
            return [as_json(item) for item in value] if field.label == field.LABEL_REPEATED else as_json(value)
        if field.enum_type:
            return field.enum_type.values_by_number[value].name
        return value.hex() if isinstance(value, bytes) else value

    return {field.name: convert(field, value) for field, value in message.ListFields()}


def check_schema(value: Json, schema: Json) -> None:
    jsonschema.Draft4Validator(schema | {"components": OPENAPI["components"]}).validate(value)


class FrontsTest(unittest.TestCase):
    server: ClassVar[Addresses]

    @classmethod
    def setUpClass(cls) -> None:
        cls.server = cls.enterClassContext(serve(*FRONTS, f"--warm-key={BLOCK_KEY}"))

    def test_json_answers_as_grpc_does(self) -> None:
        stub = RxHashServiceStub(
            self.enterContext(grpc.insecure_channel(self.server.grpc, [("grpc.enable_http_proxy", 0)]))
        )
        hashes = {"include_commitments": True, "items": [{"key": BLOCK_KEY, "input": BLOCK_BLOB}, {"input": ""}]}
        for path, method, request, body in (
            ("/v1/hash", stub.Hash, api.HashRequest, hashes),
            ("/v1/verify", stub.Verify, api.VerifyRequest, SHARES),
        ):
            status, text = call(self.server.http, path, body)
            answer = json.loads(text, object_hook=lambda it: {k: v for k, v in it.items() if v is not False})
            self.assertEqual((status, answer), (200, as_json(method(request(**for_grpc(body, request.DESCRIPTOR))))))
            self.assertEqual(answer["results"][0]["hash"], BLOCK_HASH)
        outcomes = [result.get("verdict") or result["error"]["reason"] for result in answer["results"]]
        self.assertEqual(
            [outcome.removeprefix("VERDICT_").removeprefix("ERROR_REASON_") for outcome in outcomes],
            [
                "VALID",
                "VALID",
                "HASH_MISMATCH",
                "LOW_DIFFICULTY",
                "UNKNOWN_ALGORITHM",
                "MALFORMED_BLOCK",
                "INPUT_MISSING",
            ],
        )

    def check_described(self, message: Descriptor) -> None:
        schemas = OPENAPI["components"]["schemas"]
        properties = schemas[message.name]["properties"]
        self.assertEqual(set(properties), set(message.fields_by_name), message.name)
        for field in message.fields:
            described = properties[field.name]
            if field.label == field.LABEL_REPEATED:
                described = described["items"]
            kind = described.get("$ref", "").rpartition("/")[2] or described["type"]
            if field.message_type:
                self.assertEqual(kind, field.message_type.name)
                self.check_described(field.message_type)
            elif field.enum_type and field.name != "reason":
                self.assertEqual(schemas[kind]["enum"], [value.name for value in field.enum_type.values])
            else:
                kinds = {field.TYPE_BYTES: ["Hex"], field.TYPE_BOOL: ["boolean"], field.TYPE_DOUBLE: ["number"]}
                kinds |= {field.TYPE_INT32: ["integer"], field.TYPE_INT64: ["integer"]}
                self.assertIn(kind, kinds.get(field.type, ["string", "Difficulty"]), field.full_name)

    def test_the_openapi_description_is_served_and_has_the_protos_fields(self) -> None:
        self.assertEqual(call(self.server.http, "/v1/openapi.yaml"), (200, OPENAPI_TEXT))
        for message in (api.HashRequest, api.HashResponse, api.VerifyRequest, api.VerifyResponse):
            self.check_described(message.DESCRIPTOR)
        self.check_described(api.GetServerInfoResponse.DESCRIPTOR)

    @unittest.skipUnless(jsonschema and OPENAPI_SCHEMA.exists(), "needs python3-jsonschema and openapi-specification")
    def test_the_openapi_description_is_sound_and_fits_the_answers(self) -> None:
        jsonschema.validate(OPENAPI, yaml.safe_load(OPENAPI_SCHEMA.read_text()))
        paths = dict(OPENAPI["paths"])
        info = paths.pop("/v1/info")["get"]["responses"]["200"]["content"]["application/json"]
        check_schema(json.loads(call(self.server.http, "/v1/info")[1]), info["schema"])
        for path, item in paths.items():
            request = item["post"]["requestBody"]["content"]["application/json"]
            example = request["example"] | {"key": BLOCK_KEY}
            cases = [(example, 200), (example | {"blob": "00"}, 400), (example | {"key": "a2V5"}, 400)]
            cases += [(SHARES, 200 if path == "/v1/verify" else 400), ({"items": [{"input": ""}] * 65_537}, 413)]
            cases += [({"key": BLOCK_KEY}, 400), (example | {"items": [{}]}, 400 if path == "/v1/hash" else 200)]
            for body, expected in cases:
                if expected == 200:
                    check_schema(body, request["schema"])
                elif expected == 400:
                    self.assertRaises(jsonschema.ValidationError, check_schema, body, request["schema"])
                status, text = call(self.server.http, path, body)
                self.assertEqual(status, expected, text)
                response = item["post"]["responses"][str(status)]
                if "$ref" in response:
                    response = OPENAPI["components"]["responses"][response["$ref"].rpartition("/")[2]]
                check_schema(json.loads(text), response["content"]["application/json"]["schema"])

    def test_the_pool_port_answers_a_client_that_has_finished_sending(self) -> None:
        host, port = self.server.pool.split(":")
        for end in ("\n", "\r\n", ""):
            with socket.create_connection((host, int(port))) as pool:
                pool.sendall((json.dumps({"algo": "rx/0", "blob": BLOCK_BLOB, "seed_hash": BLOCK_KEY}) + end).encode())
                pool.shutdown(socket.SHUT_WR)
                self.assertEqual(json.load(pool.makefile()), {"result": BLOCK_HASH})

    @needs("monerod")
    def test_calc_pow_answers_as_monerod_does(self) -> None:
        node = self.enterContext(monerod(difficulty=1)).url.removeprefix("http://")
        good = {"jsonrpc": "2.0", "id": "0", "method": "calc_pow", "params": CALC_POW}
        changes: Json = [
            {"major_version": 12},
            {"block_blob": ""},
            {"block_blob": "abc"},
            {"seed_hash": "ab"},
            {"more": 1},
        ]
        bodies: list[Json] = [good | {"params": CALC_POW | change} for change in changes]
        bodies += [good, good | {"id": 7}, good | {"method": "get_nothing"}, {}, "not JSON"]
        for body in bodies:
            answers = []
            for address in (self.server.http, node):
                status, text = call(address, "/json_rpc", body)
                answer = json.loads(text)
                answers.append((status, answer["id"], answer.get("result"), answer.get("error", {}).get("code")))
            self.assertEqual(answers[0], answers[1], body)

    def start_haproxy(self, settings: dict[str, str]) -> tuple[str, IO[str]]:
        """Gives its URL and its log."""
        front = f"127.0.0.1:{free_ports(1)[0]}"
        command = ["haproxy", "-db", "-f", str(DEPLOY / "haproxy/p2pool.cfg")]
        environment = ENVIRONMENT | settings | {"RXHASH_FRONT": front}
        proxy = subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True)
        self.addCleanup(proxy.communicate)
        self.addCleanup(proxy.kill)
        while subprocess.run(["curl", "--silent", "--noproxy", "*", front], capture_output=True).returncode != 0:
            self.assertIsNone(proxy.poll())
            time.sleep(0.1)
        assert proxy.stderr
        return f"http://{front}", proxy.stderr

    @needs("monerod")
    @needs("haproxy")
    def test_haproxy_sends_hashes_here_and_all_else_to_monerod(self) -> None:
        node = self.enterContext(monerod(difficulty=1, login=LOGIN))
        tokens = scratch_folder(self) / "tokens"
        tokens.write_text("a-token-for-the-proxy\n")
        flags = (*SMALL_SERVER, *FRONTS, f"--warm-key={BLOCK_KEY}")
        process = self.enterContext(background(BIN / "rxhashd", *flags, "--token-file", tokens))
        self.addCleanup(process.kill)
        ports = dict(line.split() for line in read_until(process, "ready")[:-1])
        server = Addresses(ports["grpc"], ports["metrics"], ports["http"], ports["pool"])
        settings = {
            "RXHASH_NODE": node.url.removeprefix("http://"),
            "RXHASH_HTTP": server.http,
            "RXHASH_CHECK_PORT": server.metrics.rpartition(":")[2],
            "RXHASH_CLIENT_TOKEN": tokens.read_text().strip(),
        }
        url, _ = self.start_haproxy(settings)
        node.url = url

        def count_of_ours() -> int:
            series = 'rxhash_request_duration_seconds_count{method="CalcPow"} '
            return int(call(server.metrics, "/metrics")[1].partition(series)[2].split()[0])

        self.assertEqual(node.call("calc_pow", CALC_POW), BLOCK_HASH)
        self.assertEqual(count_of_ours(), 1)
        self.assertEqual(node.call("get_miner_data")["height"], 1)
        job = node.call("get_block_template", {"wallet_address": WALLET, "reserve_size": 8})
        padded = [job["blocktemplate_blob"], "calc_pow" * 10_000]  # Longer than HAProxy's buffer.
        self.assertRaisesRegex(AssertionError, "Wrong param", node.call, "submit_block", padded)
        for change in ({"seed_hash": "", "height": 1}, {"major_version": 9}):
            self.assertRegex(node.call("calc_pow", CALC_POW | change), "^[0-9a-f]{64}$")
        self.assertEqual(count_of_ours(), 1)

        # Ready without an HTTP port; an HTTP port without being ready; and a wrong token.
        closed_port = free_ports(1)[0]
        for fault in ({"RXHASH_HTTP": f"127.0.0.1:{closed_port}"}, {"RXHASH_CHECK_PORT": str(closed_port)}):
            node.url, other_log = self.start_haproxy(settings | fault)
            next(line for line in other_log if "no server available" in line)
            self.assertEqual(node.call("calc_pow", CALC_POW), BLOCK_HASH)
        node.url = url
        self.assertEqual(node.call("calc_pow", CALC_POW), BLOCK_HASH)
        self.assertEqual(count_of_ours(), 2)
        node.url, _ = self.start_haproxy(settings | {"RXHASH_CLIENT_TOKEN": "another"})
        self.assertEqual(node.call("calc_pow", CALC_POW), BLOCK_HASH)

        # Each call comes before the checks can have seen the blow.
        for blow in (signal.SIGSTOP, signal.SIGKILL):
            node.url, _ = self.start_haproxy(settings)
            process.send_signal(blow)
            self.assertEqual(node.call("calc_pow", CALC_POW), BLOCK_HASH)
            process.send_signal(signal.SIGCONT)
