"""The shipped HAProxy files at the moments before their checks have caught up with the servers."""

import http.client
import json
import subprocess
import threading
import time
import unittest
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import IO

import grpc
from client_support import ENVIRONMENT, free_ports
from deploy_support import BIN, BLOCK_BLOB, BLOCK_HASH, BLOCK_KEY, DEPLOY, SMALL_SERVER, background, needs, read_until
from rxhash.v1 import rxhash_pb2 as api
from rxhash.v1.rxhash_pb2_grpc import RxHashServiceStub

CALC_POW = json.dumps({"method": "calc_pow", "params": {"major_version": 16, "seed_hash": BLOCK_KEY}})


class StandIn(ThreadingHTTPServer):
    """Passes every check, and answers a POST with its name and `status`. It hangs up on 0, and is silent on None."""

    def __init__(self, test: unittest.TestCase, name: str) -> None:
        super().__init__(("127.0.0.1", 0), StandInHandler)
        self.name = name
        self.status: int | None = 200
        self.authorizations: list[str | None] = []
        self.test_has_ended = threading.Event()
        threading.Thread(target=self.serve_forever).start()
        for step in (self.server_close, self.shutdown, self.test_has_ended.set):
            test.addCleanup(step)


class StandInHandler(BaseHTTPRequestHandler):
    server: StandIn

    def do_GET(self) -> None:
        self.send_response(200)
        self.end_headers()

    do_HEAD = do_GET

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.server.authorizations.append(self.headers["Authorization"])
        if self.server.status is None:
            self.server.test_has_ended.wait()
        elif self.server.status:
            self.send_response(self.server.status)
            self.end_headers()
            self.wfile.write(self.server.name.encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


@needs("haproxy")
class ProxiesTest(unittest.TestCase):
    def start_haproxy(self, name: str, settings: dict[str, str]) -> IO[str]:
        """Gives its log. It listens at self.front."""
        self.front = f"127.0.0.1:{free_ports(1)[0]}"
        command = ["haproxy", "-db", "-f", str(DEPLOY / "haproxy" / name)]
        environment = ENVIRONMENT | settings | {"RXHASH_FRONT": self.front}
        proxy = self.enterContext(subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True))
        self.addCleanup(proxy.kill)
        assert proxy.stderr
        return proxy.stderr

    def test_a_draining_server_takes_the_calls_until_another_is_seen_to_be_ready(self) -> None:
        flags = ("--self-test=false", "--log-level=error", "--drain-delay=10m")
        server = self.enterContext(background(BIN / "rxhashd", *SMALL_SERVER, *flags))
        self.addCleanup(server.kill)
        addresses = dict(line.split() for line in read_until(server, "ready")[:-1])
        settings = {"RXHASH_SERVER_1": addresses["grpc"], "RXHASH_CHECK_PORT_1": addresses["metrics"].split(":")[1]}
        for number, port in enumerate(free_ports(2), 2):
            settings |= {f"RXHASH_SERVER_{number}": f"127.0.0.1:{port}", f"RXHASH_CHECK_PORT_{number}": str(port)}
        log = self.start_haproxy("haproxy.cfg", settings)
        server.terminate()
        next(line for line in log if "rxhashd" in line and "no server available" in line)

        stub = RxHashServiceStub(self.enterContext(grpc.insecure_channel(self.front, [("grpc.enable_http_proxy", 0)])))
        request = api.HashRequest(key=bytes.fromhex(BLOCK_KEY), items=[api.HashItem(input=bytes.fromhex(BLOCK_BLOB))])
        self.assertEqual(stub.Hash(request, timeout=60).results[0].hash.hex(), BLOCK_HASH)

    def post(self, body: str) -> tuple[int, str]:
        connection = http.client.HTTPConnection(self.front, timeout=60)
        self.addCleanup(connection.close)
        for _ in range(600):
            try:
                connection.connect()
                break
            except ConnectionRefusedError:
                time.sleep(0.1)
        connection.request("POST", "/json_rpc", body, {"Authorization": "the caller's own"})
        response = connection.getresponse()
        return response.status, response.read().decode()

    def test_monerod_computes_whatever_rxhashd_fails_to_and_never_sees_its_token(self) -> None:
        rxhashd, monerod = StandIn(self, "rxhashd"), StandIn(self, "monerod")
        settings = {
            "RXHASH_NODE": f"127.0.0.1:{monerod.server_port}",
            "RXHASH_HTTP": f"127.0.0.1:{rxhashd.server_port}",
            "RXHASH_CHECK_PORT": str(rxhashd.server_port),
            "RXHASH_CLIENT_TOKEN": "secret",
        }
        self.start_haproxy("p2pool.cfg", settings)
        for status in (200, 401, 500, 503, 0, None, 200, 200):
            rxhashd.status = status
            self.assertEqual(self.post(CALC_POW), (200, "rxhashd" if status == 200 else "monerod"), status)
        self.assertEqual(rxhashd.authorizations, ["Bearer secret"] * 8)
        self.assertEqual(monerod.authorizations, ["the caller's own"] * 5)

        # No other call is repeated.
        monerod.status = 500
        self.assertEqual(self.post('{"method": "submit_block"}'), (500, "monerod"))
        self.assertEqual((len(rxhashd.authorizations), len(monerod.authorizations)), (8, 6))
