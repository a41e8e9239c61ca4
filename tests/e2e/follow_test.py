"""rxhash keys follow, between a real monerod with short epochs and real servers."""

import json
import subprocess
import threading
import time
import unittest
from collections.abc import Callable, Sequence
from pathlib import Path

import grpc
from client_support import ENVIRONMENT, command_line, free_ports, rxhash
from deploy_support import BIN, SMALL_SERVER, background, needs, read_until, scratch_folder, serve
from monero_node import EPOCH_LAG, LOGIN, WALLET, Json, Monerod, monerod
from rxhash.v1 import rxhash_pb2 as api
from stand_in_node import StandInNode
from stand_in_server import StandInServer

EPOCH_BLOCKS = 8
SCHEDULE = (f"--epoch-blocks={EPOCH_BLOCKS}", f"--epoch-lag={EPOCH_LAG}")


def keys_on(server: str, **wanted: object) -> set[str]:
    return {key["key"] for key in rxhash(server, "keys", "--json").objects if wanted.items() <= key.items()}


def template_of(node: Monerod) -> Json:
    return node.call("get_block_template", {"wallet_address": WALLET, "reserve_size": 8})


def mine(node: Monerod, count: int) -> None:
    node.call("generateblocks", {"wallet_address": WALLET, "amount_of_blocks": count})


class IdleNode(StandInNode):
    """Its chain is one block."""

    def answer(self, method: str, params: Json) -> Json:
        header = {"height": 0, "hash": "11" * 32, "major_version": 16, "difficulty": 1, "cumulative_difficulty": 1}
        return {"result": {"height": 1, "top_block_hash": header["hash"], "headers": [header]}}


class PinCounter(StandInServer):
    """It answers only while `awake` is set."""

    def __init__(self) -> None:
        super().__init__()
        self.pin_count = 0
        self.authorization = ""
        self.awake = threading.Event()
        self.awake.set()

    def PrepareKey(self, request: api.PrepareKeyRequest, context: grpc.ServicerContext) -> api.PrepareKeyResponse:
        self.authorization = dict(context.invocation_metadata()).get("authorization", "")
        self.pin_count += 1
        self.awake.wait()
        return api.PrepareKeyResponse()


class FollowTest(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = scratch_folder(self)
        self.output, self.errors = self.folder / "output", self.folder / "errors"

    def start_server(self, address: str) -> subprocess.Popen[str]:
        flags = (f"--listen={address}", "--self-test=false", "--host-memory=2GiB", "--log-level=error")
        process = self.enterContext(background(BIN / "rxhashd", *SMALL_SERVER, *flags))
        read_until(process, "ready")
        return process

    def start_follower(self, servers: str, *flags: object, under: Sequence[str] = ()) -> subprocess.Popen[bytes]:
        command = [*under, *command_line(servers, "keys", "follow", "--poll=0.2", "--pin-for=3", "--json", *flags)]
        with self.output.open("w") as output, self.errors.open("w") as errors:
            process = self.enterContext(subprocess.Popen(command, env=ENVIRONMENT, stdout=output, stderr=errors))
        self.addCleanup(process.kill)
        return process

    def wait_until(self, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + 120
        while not condition():
            self.assertLess(time.monotonic(), deadline, self.output.read_text() + self.errors.read_text())
            time.sleep(0.5)

    def wait_for(self, text: str, file: Path) -> None:
        self.wait_until(lambda: text in file.read_text())

    def wait_for_keys(self, server: str, keys: set[str]) -> None:
        self.wait_until(lambda: keys <= keys_on(server, pinned=True, state="active"))

    def mine_and_verify(self, node: Monerod, servers: list[str], count: int) -> None:
        """Only the follower names a key before its first share. The lag's two hours pass as soon as it is built."""
        for _ in range(count):
            mine(node, 1)
            job = template_of(node)
            share = ("verify", "--key", job["seed_hash"], "--input", job["blockhashing_blob"], "--difficulty=1")
            for server in servers:
                self.assertIn(job["seed_hash"], keys_on(server, state="active"), f"a share at {job['height']} waits")
                rxhash(server, *share)
                if job["next_seed_hash"]:
                    self.wait_for_keys(server, {job["next_seed_hash"]})

    @needs("monerod")
    def test_no_share_waits_through_key_changes_and_restarts(self) -> None:
        *ports, rpc_port = free_ports(3)
        servers = [f"127.0.0.1:{port}" for port in ports]
        # It starts before everything that it needs.
        node_flags = (f"--node=127.0.0.1:{rpc_port}", f"--node-login={LOGIN}", *SCHEDULE)
        follower = self.start_follower(",".join(servers), *node_flags)
        self.wait_for("trying again", self.errors)
        processes = [self.start_server(server) for server in servers]

        with monerod(1, LOGIN, EPOCH_BLOCKS, self.folder, rpc_port=rpc_port) as node:
            for server in servers:
                self.wait_for_keys(server, {template_of(node)["seed_hash"]})
            self.mine_and_verify(node, servers, 14)
            seeds = [node.call("on_get_block_hash", [height]) for height in (0, 8)]
            node.process.terminate()
            node.process.wait()

        # A server that restarts while the node is away gets the last known keys.
        processes[0].kill()
        self.wait_for(f"server {servers[0]}: ", self.errors)
        self.start_server(servers[0])
        self.wait_for_keys(servers[0], set(seeds))

        with monerod(1, LOGIN, EPOCH_BLOCKS, self.folder, rpc_port=rpc_port) as node:
            self.mine_and_verify(node, servers, 11)
            seeds += [node.call("on_get_block_hash", [height]) for height in (16, 24)]
            self.wait_until(lambda: all(keys_on(server, pinned=True) == set(seeds[1:]) for server in servers))
        roles = {line["key"]: line["role"] for line in map(json.loads, self.output.read_text().splitlines())}
        self.assertEqual([roles[seed] for seed in seeds[1:]], ["previous", "current", "next"])
        self.assertIn(f"server {servers[0]} no longer fails", self.errors.read_text())
        self.assertNotIn("--epoch-blocks", self.errors.read_text())

        follower.kill()
        self.wait_until(lambda: not any(keys_on(server, pinned=True) for server in servers))

    @needs("monerod")
    def test_what_it_cannot_do_is_said(self) -> None:
        node = self.enterContext(monerod(1, LOGIN, EPOCH_BLOCKS))
        (self.folder / "tokens").write_text("a-token-for-the-follow-test\n")
        token = ("--token-file", str(self.folder / "tokens"))
        server = self.enterContext(serve("--self-test=false", "--mode=auto", "--host-memory=1GiB", *token)).grpc
        follow, login = ("keys", "follow", "--node", node.url), ("--node-login", LOGIN)
        self.assertIn("needs a login", rxhash(server, *follow, *token, status=2).stderr)
        self.assertIn("--token-file", rxhash(server, *follow, *login, status=2).stderr)
        self.assertIn("rx/0", rxhash(server, *follow, *login, *token, "--algorithm=rx/none", status=2).stderr)
        self.assertIn("pins would lapse", rxhash(server, *follow, "--pin-for=5", status=2).stderr)

        # Neither the schedule nor the mode is right, and the node's current key is pinned all the same.
        mine(node, 13)
        follower = self.start_follower(server, *follow[2:], *login, *token, "--mode=fast")
        self.wait_for(template_of(node)["seed_hash"], self.output)
        self.assertRegex(self.errors.read_text(), "(?s)give --epoch-blocks.*current key cannot be kept in fast mode")
        follower.terminate()
        self.assertEqual(follower.wait(), 0)

    def wait_for_renewals(self, server: PinCounter) -> None:
        enough = server.pin_count + 3
        self.wait_until(lambda: server.pin_count >= enough)

    def test_a_new_token_is_used_and_a_lost_file_keeps_the_old_one(self) -> None:
        node, server = self.enterContext(IdleNode([])), self.enterContext(PinCounter())
        token = self.folder / "token"
        token.write_text("first\n")
        self.start_follower(server.address, "--node", node.url, "--token-file", token)
        self.wait_until(lambda: server.authorization == "Bearer first")
        token.unlink()
        self.wait_for("keeping what was read before", self.errors)
        self.wait_for_renewals(server)
        self.assertEqual(server.authorization, "Bearer first")
        token.write_text("second\n")
        self.wait_until(lambda: server.authorization == "Bearer second")

    def test_a_silent_server_holds_up_neither_the_others_nor_the_exit(self) -> None:
        node = self.enterContext(IdleNode([]))
        silent, good = self.enterContext(PinCounter()), self.enterContext(PinCounter())
        silent.awake.clear()
        self.addCleanup(silent.awake.set)
        follower = self.start_follower(f"{silent.address},{good.address}", "--node", node.url, "--timeout=3600")
        self.wait_until(lambda: silent.pin_count)
        self.wait_for_renewals(good)
        follower.terminate()
        self.assertEqual((follower.wait(120), silent.pin_count, self.errors.read_text()), (0, 1, ""))

    def test_a_name_that_does_not_resolve_keeps_its_last_addresses(self) -> None:
        if subprocess.run(["unshare", "--mount", "true"], check=False, capture_output=True).returncode != 0:
            self.skipTest("only root can have an /etc of its own")
        node, server = self.enterContext(IdleNode([])), self.enterContext(PinCounter())
        (self.folder / "nsswitch.conf").write_text("hosts: files\n")
        hosts = self.folder / "hosts"
        hosts.write_text("127.0.0.1 hashers.test\n")
        own_names = 'for f in hosts nsswitch.conf; do mount --bind "$0/$f" /etc/$f || exit; done; exec "$@"'
        name = server.address.replace("127.0.0.1", "hashers.test")
        self.start_follower(
            name, "--node", node.url, under=("unshare", "--mount", "sh", "-c", own_names, str(self.folder))
        )
        self.wait_until(lambda: server.pin_count)
        hosts.write_text("")
        self.wait_for("cannot resolve hashers.test", self.errors)
        self.wait_for_renewals(server)

    def test_a_syncing_node_is_not_followed(self) -> None:
        node = self.enterContext(StandInNode([]))
        info = {"height": 5000, "top_block_hash": "00" * 32, "synchronized": False}
        node.faults["get_info"] = [json.dumps({"result": info}).encode()] * 1000
        self.start_follower(f"127.0.0.1:{free_ports(1)[0]}", "--node", node.url)
        self.wait_until(lambda: len(node.calls) > 3)
        self.assertEqual(set(node.calls), {"get_info"})
        self.assertEqual(self.errors.read_text().count("still syncing"), 1)
