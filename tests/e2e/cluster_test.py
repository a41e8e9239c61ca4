"""Three servers, which are killed or restarted in the middle of their work."""

import json
import signal
import subprocess
import threading
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import grpc
from client_support import ENVIRONMENT, command_line, free_ports, read_table, rxhash
from deploy_support import BIN, DEPLOY, ROOT, SMALL_SERVER, background, needs, read_until, scratch_folder
from rxhash.v1 import rxhash_pb2 as api
from rxhash.v1.rxhash_pb2_grpc import RxHashServiceStub

KEY = b"test key 000".hex()
VECTORS = [
    row
    for row in read_table(ROOT / "tests/data/generated_vectors.tsv")
    if row["key"] == KEY and row["version"] == "1" and len(row["input"]) == 2 * 76
]
NONCE_COUNT = 60


@dataclass
class Server:
    process: subprocess.Popen[str]
    grpc: str
    metrics: str

    def hash_count(self) -> int:
        return int(rxhash(self.grpc, "info", "--json").objects[0]["devices"][0]["hash_count"])

    def queued(self) -> int:
        return sum(int(queue["hash_count"]) for queue in rxhash(self.grpc, "info", "--json").objects[0]["queues"])


class ClusterTest(unittest.TestCase):
    def setUp(self) -> None:
        self.servers = [self.start_server() for _ in range(3)]

    def start_server(self, *more_flags: str) -> Server:
        flags = ("--cpu-threads=1", "--self-test=false", "--log-level=error", "--drain-delay=3s", f"--warm-key={KEY}")
        process = self.enterContext(background(BIN / "rxhashd", *SMALL_SERVER, *flags, *more_flags))
        self.addCleanup(process.kill)
        return Server(process, **dict(line.split() for line in read_until(process, "ready")[:-1]))

    def start_haproxy(self) -> str:
        front = f"127.0.0.1:{free_ports(1)[0]}"
        settings = {"RXHASH_FRONT": front}
        for number, server in enumerate(self.servers, 1):
            settings[f"RXHASH_SERVER_{number}"] = server.grpc
            settings[f"RXHASH_CHECK_PORT_{number}"] = server.metrics.rpartition(":")[2]
        command = ["haproxy", "-db", "-f", str(DEPLOY / "haproxy/haproxy.cfg")]
        proxy = self.enterContext(subprocess.Popen(command, env=ENVIRONMENT | settings, stderr=subprocess.DEVNULL))
        self.addCleanup(proxy.kill)
        self.assertEqual(rxhash(front, "--wait=60", "info").stderr, "")
        return front

    def check_jobs_survive_a_kill(self, address: str, blow: signal.Signals = signal.SIGKILL) -> None:
        """Runs a table and a nonce range at once."""
        rows = VECTORS * 2
        table = scratch_folder(self) / "table"
        table.write_text("key,input\n" + "".join(f"{KEY},{row['input']}\n" for row in rows))
        blob = VECTORS[0]["input"]
        pacing = ("--window=12", "--batch-size=2")
        hash_command = command_line(address, "hash", "--file", table, *pacing)
        nonce_flags = ("--key", KEY, "--input", blob, "--count", NONCE_COUNT, *pacing)
        with background(*hash_command) as hashing, background(*command_line(address, "nonces", *nonce_flags)) as nonces:
            victim = self.servers[0]
            while victim.queued() < 4:
                self.assertIsNone(hashing.poll(), "the job ended before the server could be killed")
                time.sleep(0.02)
            victim.process.send_signal(blow)
            hashes, nonce_lines = hashing.communicate()[0].split(), nonces.communicate()[0].splitlines()
        self.assertEqual((hashing.returncode, nonces.returncode), (0, 0))
        self.assertEqual(hashes, [row["hash"] for row in rows])
        self.assertTrue(all(server.hash_count() > 0 for server in self.servers[1:]))

        blobs = [blob[:78] + nonce.to_bytes(4, "little").hex() + blob[86:] for nonce in range(NONCE_COUNT)]
        expected = rxhash(address, "hash", "--key", KEY, "--file=-", stdin="\n".join(["input", *blobs])).firsts
        self.assertEqual(nonce_lines, [f"{nonce}\t{value}" for nonce, value in enumerate(expected)])

    def test_through_the_clients_balancing(self) -> None:
        addresses = ",".join(server.grpc for server in self.servers)
        self.assertEqual(len(rxhash(addresses, "keys", "prepare", KEY, "--pin", "--json").objects), 3)
        self.check_jobs_survive_a_kill(addresses)

    @needs("haproxy")
    def test_behind_haproxy(self) -> None:
        front = self.start_haproxy()
        self.check_jobs_survive_a_kill(front)
        for server in self.servers:
            server.process.kill()
            server.process.wait()
        deadline = time.monotonic() + 60
        while "HAProxy has no ready server" not in rxhash(front, "--retry-for=0", "info", status=2).stderr:
            self.assertLess(time.monotonic(), deadline)

    @needs("haproxy")
    def test_a_frozen_server_behind_haproxy(self) -> None:
        self.check_jobs_survive_a_kill(self.start_haproxy(), signal.SIGSTOP)

    @needs("haproxy")
    def test_a_rolling_restart_behind_haproxy_fails_no_call(self) -> None:
        """Neither client repeats a call that has failed, so a stall would show as a failure."""
        front = self.start_haproxy()
        done = threading.Event()
        blob, expected = bytes.fromhex(VECTORS[0]["input"]), VECTORS[0]["hash"]

        def call_as_any_grpc_client() -> int:
            config = {"loadBalancingConfig": [{"round_robin": {}}], "healthCheckConfig": {"serviceName": ""}}
            options = [("grpc.service_config", json.dumps(config)), ("grpc.enable_http_proxy", 0)]
            count = 0
            with grpc.insecure_channel(front, options) as channel:
                request = api.HashRequest(key=bytes.fromhex(KEY), items=[api.HashItem(input=blob)])
                while not done.wait(0.25):
                    self.assertEqual(
                        RxHashServiceStub(channel).Hash(request, timeout=60).results[0].hash.hex(), expected
                    )
                    count += 1
            return count

        def call_as_our_client() -> int:
            command = command_line(front, "--retry-for=0", "hash", "--key", KEY, "--file=-", "--batch-size=1")
            count = 0
            with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=ENVIRONMENT) as client:
                assert client.stdin
                client.stdin.write(b"input\n")
                while not done.wait(0.25):
                    client.stdin.write(blob.hex().encode() + b"\n")
                    client.stdin.flush()
                    count += 1
                self.assertEqual(client.communicate()[0].decode().split(), [expected] * count)
            return count

        with ThreadPoolExecutor() as pool:
            callers = [pool.submit(call_as_any_grpc_client), pool.submit(call_as_our_client)]
            try:
                for server in self.servers:
                    server.process.terminate()
                    self.assertEqual(server.process.wait(), 0)
                    self.start_server(f"--listen={server.grpc}", f"--metrics-listen={server.metrics}")
            finally:
                done.set()
            self.assertTrue(all(caller.result() > 0 for caller in callers))
