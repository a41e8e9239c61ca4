"""Mines private chains of a real monerod through rxhashd, and audits them, as they are and tampered with."""

import copy
import hashlib
import json
import os
import random
import runpy
import ssl
import subprocess
import sys
import time
import unittest
from pathlib import Path
from typing import ClassVar

from client_support import ENVIRONMENT, Run, command_line, free_ports, read_table, rxhash
from deploy_support import ROOT, background, needs, read_until, run, scratch_folder, serve
from monero_node import EPOCH_LAG, LOGIN, WALLET, Json, Monerod, monerod
from stand_in_node import BULK, StandInNode

TIP = 70  # The timestamps' median applies from height 60.
EPOCH_BLOCKS = 32  # The key changes at heights 37 and 69.
EPOCHS = (f"--epoch-blocks={EPOCH_BLOCKS}", f"--epoch-lag={EPOCH_LAG}")
TIMESTAMP = slice(2 * 2, 2 * 7)
NONCE = slice(2 * 39, 2 * 43)
RECOMPUTE = ROOT / "client/audit/recompute_digest.py"

server = ""


def setUpModule() -> None:
    global server
    server = unittest.enterModuleContext(serve("--self-test=false", "--host-memory=2GiB")).grpc


def with_nonce(blob: str, nonce: int) -> str:
    return blob[: NONCE.start] + nonce.to_bytes(4, "little").hex() + blob[NONCE.stop :]


def with_timestamp(blob: str, timestamp: int) -> str:
    varint = bytes(timestamp >> shift & 0x7F | (0x80 if shift < 28 else 0) for shift in range(0, 35, 7))
    return blob[: TIMESTAMP.start] + varint.hex() + blob[TIMESTAMP.stop :]


def mine(node: Monerod, timestamp: int) -> Json:
    """Adds a block. Gives its template, with the hashing blob as it was mined."""
    template = node.call("get_block_template", {"wallet_address": WALLET, "reserve_size": 8})
    blob = with_timestamp(template["blockhashing_blob"], timestamp)
    flags = ("--key", template["seed_hash"], "--input", blob, "--difficulty", template["difficulty"])
    nonce = int(rxhash(server, "nonces", *flags, "--limit=1", "--window=1").firsts[0])
    node.call("submit_block", [with_nonce(with_timestamp(template["blocktemplate_blob"], timestamp), nonce)])
    return template | {"blockhashing_blob": with_nonce(blob, nonce)}


def audit(*flags: object, status: int = 0) -> Run:
    return rxhash(server, "verify-chain", *EPOCHS, "--json", *flags, status=status)


def export(node: Monerod, file: Path) -> Path:
    run("monero-blockchain-export", f"--data-dir={node.folder}/fake", f"--output-file={file}", cwd=file.parent)
    return file


def end_of(report: Json) -> tuple[int, str, int]:
    return report["to"], report["last_block_id"], int(report["cumulative_difficulty"])


def end_at(header: Json) -> tuple[int, str, int]:
    return header["height"], header["hash"], header["cumulative_difficulty"]


@needs("monerod")
class RealRuleTest(unittest.TestCase):
    node: ClassVar[Monerod]
    templates: ClassVar[dict[int, Json]]
    blocks: ClassVar[list[Json]]

    @classmethod
    def setUpClass(cls) -> None:
        cls.node = cls.enterClassContext(monerod(0, LOGIN, EPOCH_BLOCKS, tls=True))
        # Out of order, and on average so far apart that the difficulty stays small.
        jitter = random.Random(1)
        times = {
            height: 1_700_000_000 + 170 * height - jitter.randrange(300) * (height > 8) for height in range(TIP + 1)
        }
        times |= {height: 1_700_000_000 + 70 * height for height in range(6)}
        cls.templates = {height: mine(cls.node, times[height]) for height in range(1, TIP + 1)}
        cls.blocks = [cls.node.call("get_block", {"height": height}) for height in range(TIP + 1)]

    def stand_in(self) -> StandInNode:
        return self.enterContext(StandInNode(copy.deepcopy(self.blocks)))

    def forge(self, height: int, verdict: str) -> Json:
        """The block at `height` with another nonce, whose proof has that verdict, and with its true id."""
        block = copy.deepcopy(self.blocks[height])
        for nonce in range(1000, 2000):
            block["blob"] = with_nonce(block["blob"], nonce)
            flags = ("--key", self.templates[height]["seed_hash"], "--block", block["blob"], "--json")
            (answer,) = rxhash(server, "verify", *flags, "--difficulty=1").objects
            if (int(answer["reached_difficulty"]) >= block["block_header"]["difficulty"]) == (verdict == "valid"):
                block["block_header"]["hash"] = answer["block_id"]
                return block
        raise AssertionError("no such nonce")

    def assert_bad(self, node: StandInNode, height: int, reason: str) -> Json:
        (bad,) = audit("--node", node.url, "--from", height - 2, status=1).objects
        self.assertEqual((bad["to"], bad["height"], bad["reason"]), (height - 1, height, reason))
        return bad

    def test_the_chain_has_three_keys_and_disordered_times_and_changing_difficulties(self) -> None:
        headers = [block["block_header"] for block in self.blocks]
        times = [header["timestamp"] for header in headers]
        self.assertEqual(len({template["seed_hash"] for template in self.templates.values()}), 3)
        self.assertNotEqual(times, sorted(times))
        self.assertGreater(len({header["difficulty"] for header in headers}), 2)

    def test_all_three_sources_give_monerods_own_id_and_work(self) -> None:
        for source in (
            ("--node", self.node.restricted_url, "--node-login", LOGIN),
            ("--data-dir", self.node.folder, "--network=regtest"),
            ("--export", export(self.node, scratch_folder(self) / "blockchain.raw")),
        ):
            result = audit(*source)
            (report,) = result.objects
            self.assertEqual(end_of(report), end_at(self.blocks[TIP]["block_header"]))
            self.assertEqual((report["from"], report["valid_proofs"], report["trusted"]), (1, TIP, []))
            self.assertEqual((report["network"], report["difficulties"], result.stderr), ("regtest", "recomputed", ""))

    def test_the_hashes_are_those_of_calc_pow(self) -> None:
        *blocks, summary = audit("--data-dir", self.node.folder, "--from=66", "--print-blocks").objects
        self.assertEqual(end_of(summary), end_at(self.blocks[TIP]["block_header"]))
        self.assertIn("below height 66", summary["trusted"][0])
        self.assertEqual([block["block_id"] for block in blocks], [b["block_header"]["hash"] for b in self.blocks[66:]])
        for block in blocks:
            template = self.templates[block["height"]]
            query = {"major_version": 16, "height": block["height"], "block_blob": template["blockhashing_blob"]}
            self.assertEqual(block["hash"], self.node.call("calc_pow", query | {"seed_hash": template["seed_hash"]}))

    def test_librandomx_alone_recomputes_a_keys_digest(self) -> None:
        (report,) = audit("--data-dir", self.node.folder, "--from=66").objects
        file = scratch_folder(self) / "audit.json"

        def recompute(height: int) -> "subprocess.CompletedProcess[str]":
            file.write_text(json.dumps(report))
            command = [sys.executable, str(RECOMPUTE), str(file), str(height), "--node", self.stand_in().url]
            return subprocess.run(command, capture_output=True, text=True, env=ENVIRONMENT | {"no_proxy": "*"})

        agreed = recompute(TIP)
        self.assertEqual(agreed.returncode, 0, agreed.stderr)
        self.assertRegex(agreed.stdout, rf"(?s)heights 69 to {TIP}.*recomputed {report['proof_digest']}")
        report["key_digests"][0]["digest"] = "ab" * 32
        self.assertEqual((recompute(66).returncode, recompute(65).returncode), (1, 2))

    def test_keeping_going_lists_each_changed_block_of_a_node(self) -> None:
        node = self.stand_in()
        node.blocks[5]["blob"] = node.blocks[5]["blob"][:-4]
        node.blocks[9]["blob"] = with_timestamp(node.blocks[9]["blob"], 1_800_000_000)
        *listed, ending = audit("--node", node.url, "--to=14", "--keep-going", status=1).objects
        self.assertEqual([(bad["height"], bad["reason"]) for bad in listed], [(5, "malformed"), (9, "wrong_id")])
        self.assertEqual((ending["bad_heights"], ending["searched_to"]), ([5, 9], 14))

    def test_a_missing_or_wrong_login_is_named_and_not_shown(self) -> None:
        for flags in ((), ("--node-login=auditor:secret",)):
            result = audit("--node", self.node.url, *flags, status=2)
            self.assertIn("--node-login", result.stderr)
            self.assertNotIn("secret", result.stdout + result.stderr)

    def test_a_block_from_before_randomx_is_not_called_valid(self) -> None:
        node = self.stand_in()
        (summary,) = audit("--node", node.url, "--from=0", "--to=2").objects
        self.assertEqual((summary["valid_proofs"], summary["before_randomx"]), (2, 1))
        self.assertIn("unsupported", audit("--node", node.url, "--from=0", "--to=0", status=2).stderr)

    def test_a_block_with_too_little_work_is_named_before_the_link_that_it_breaks(self) -> None:
        node = self.stand_in()
        node.blocks[40] = self.forge(40, "low_difficulty")
        bad = self.assert_bad(node, 40, "low_difficulty")
        template = self.templates[40]
        expected = (str(template["difficulty"]), template["seed_hash"], template["seed_height"], 39)
        self.assertEqual((bad["difficulty"], bad["key"], bad["seed_height"], bad["last_good_height"]), expected)

    def test_a_replaced_block_breaks_the_link(self) -> None:
        node = self.stand_in()
        node.blocks[14] = self.forge(14, "valid")
        self.assert_bad(node, 15, "broken_link")

    def test_a_changed_blob_is_caught(self) -> None:
        blob = self.blocks[5]["blob"]
        for changed, reason in ((with_nonce(blob, 9999), "wrong_id"), (blob[:-4], "malformed")):
            node = self.stand_in()
            node.blocks[5]["blob"] = changed
            self.assert_bad(node, 5, reason)

    def test_a_block_cannot_pose_as_one_from_before_randomx(self) -> None:
        node = self.stand_in()
        node.blocks[5]["blob"] = "0b" + node.blocks[5]["blob"][2:]
        true_id = self.assert_bad(node, 5, "wrong_id")["cause"].split()[-1]
        node.blocks[5]["block_header"] |= {"hash": true_id, "major_version": 11}
        self.assert_bad(node, 5, "wrong_version")

    def test_a_node_that_reports_old_versions_gets_no_proof_skipped(self) -> None:
        node = self.stand_in()
        for block in node.blocks[1:10]:
            block["block_header"]["major_version"] = 11
        ending = audit("--node", node.url, "--to=12", status=2).objects[-1]
        self.assertEqual((ending["result"], ending["valid_proofs"]), ("misreported", 12))
        self.assertIn("block 1 the major version 11, not 16", ending["cause"])

    def test_a_node_that_calls_every_difficulty_one_gets_no_honest_report(self) -> None:
        node = self.stand_in()
        for height, block in enumerate(node.blocks):
            block["block_header"] |= {"wide_difficulty": "0x1", "wide_cumulative_difficulty": hex(height + 1)}
        (report,) = audit("--node", node.url, "--to=8", "--network=other").objects
        self.assertEqual((report["difficulties"], report["cumulative_difficulty"]), ("reported", "9"))
        ending = audit("--node", node.url, "--to=8", status=2).objects[-1]
        self.assertEqual((ending["result"], end_of(ending)), ("misreported", end_at(self.blocks[8]["block_header"])))

    def test_a_chain_that_takes_a_fixed_difficulty_midway_passes_only_as_another_network(self) -> None:
        node = self.stand_in()
        work = self.blocks[9]["block_header"]["cumulative_difficulty"]
        for count, block in enumerate(node.blocks[10:], start=1):
            block["block_header"] |= {"wide_difficulty": "0x1", "wide_cumulative_difficulty": hex(work + count)}
        self.assertEqual(audit("--node", node.url, "--to=20", status=2).objects[-1]["result"], "misreported")
        (report,) = audit("--node", node.url, "--to=20", "--network=other").objects
        self.assertEqual(report["cumulative_difficulty"], str(work + 11))
        self.assertEqual(report["trusted"], ["the node's difficulties from height 1 on"])

    def test_an_unsettled_version_is_unsupported_and_not_bad(self) -> None:
        node = self.stand_in()
        node.blocks[5]["blob"] = "11" + node.blocks[5]["blob"][2:]
        errors = audit("--node", node.url, "--from=4", status=2).stderr
        self.assertIn("block 5 could not be checked: unsupported", errors)

    def test_a_tip_that_falls_fails_the_run_and_earns_no_ban(self) -> None:
        for flags in (("--from=1", "--to=59"), ("--from=40", "--to=59"), ()):
            node = self.stand_in()

            def fall(method: str, node: StandInNode = node) -> None:
                if method == BULK and node.calls.count(BULK) == 4:
                    node.blocks = node.blocks[:20]

            node.before_call = fall
            ending = audit("--node", node.url, *flags, status=2).objects[-1]
            self.assertRegex(ending["cause"], "fallen to 19|last block is 19|Invalid start/end")
            self.assertLessEqual(node.refusal_count, 1)

    def test_hiccups_and_a_lower_batch_limit_are_ridden_out(self) -> None:
        node = self.stand_in()
        node.faults = {
            method: ["hang up", "cut short", "503", "busy"] for method in ("get_block_count", "get_block", BULK)
        }
        node.header_limit = 3
        self.assertEqual(audit("--node", node.url, "--to=10").objects[0]["valid_proofs"], 10)
        self.assertFalse(any(node.faults.values()))

    def test_an_address_without_the_bulk_call_is_read_slowly_and_says_so(self) -> None:
        node = self.stand_in()
        node.bulk_limit = 0
        result = audit("--node", node.url, "--to=10")
        self.assertEqual((result.objects[0]["valid_proofs"], node.calls.count(BULK)), (10, 1))
        self.assertIn("far slower", result.stderr)
        self.assertLessEqual(node.connection_count, 2)

    def test_a_hostile_reply_ends_the_run_with_its_cause(self) -> None:
        cases: tuple[tuple[str | bytes, str, str], ...] = (
            (b'{"result":{"count":' + b"[" * 200_000 + b"]" * 200_000 + b"}}", "--retry-for=0", "nested too deeply"),
            (b"[" * 20_000_000, "--retry-for=0", "longer than 8 MiB"),
            ("drip headers", "--timeout=0.5", "within --timeout"),
            ("drip body", "--retry-for=1", "too slow"),
        )
        for fault, flag, cause in cases:
            node = self.stand_in()
            node.faults = {"get_block_count": [fault]}
            self.assertIn(cause, audit("--node", node.url, flag, status=2).objects[-1]["cause"])

    def test_a_node_may_be_silent_for_longer_than_it_may_drip(self) -> None:
        node = self.stand_in()
        node.before_call = lambda method: time.sleep(3.5 if len(node.calls) == 1 else 0)
        self.assertEqual(audit("--node", node.url, "--to=1", "--retry-for=0").objects[0]["valid_proofs"], 1)

    def test_a_certificate_option_is_not_ignored(self) -> None:
        node = self.stand_in()
        self.assertIn("only an https", audit("--node", node.url, "--node-fingerprint", "ab" * 32, status=2).stderr)
        self.assertIn("64 hex digits", audit("--node", node.url, "--node-fingerprint=abcd", status=2).stderr)
        self.assertEqual(node.calls, [])

    def test_a_fingerprint_accepts_monerods_own_certificate_and_no_other(self) -> None:
        address = self.node.url.removeprefix("http://")
        certificate = ssl.get_server_certificate(("127.0.0.1", int(address.split(":")[1])))
        fingerprint = hashlib.sha256(ssl.PEM_cert_to_DER_cert(certificate)).digest()
        flags = ("--to=1", "--node-login", LOGIN, "--node")
        for url, text in ((f"https://{address}", fingerprint.hex()), (address, fingerprint.hex(":").upper())):
            (report,) = audit(*flags, url, "--node-fingerprint", text).objects
            self.assertEqual((report["valid_proofs"], report["source"]), (1, f"node https://{address}"))
        wrong = audit(*flags, address, "--node-fingerprint", fingerprint[::-1].hex(), status=2)
        self.assertIn("another fingerprint", wrong.stderr)
        self.assertIn("--node-fingerprint for monerod's own", audit(*flags, f"https://{address}", status=2).stderr)

    def test_an_impossible_range_or_node_is_refused(self) -> None:
        self.assertIn(f"its last is {TIP}", audit("--node", self.stand_in().url, f"--to={TIP + 1}", status=2).stderr)
        self.assertIn("connection failed", audit("--node", f"127.0.0.1:{free_ports(1)[0]}", status=2).stderr)

    def test_following_goes_through_a_reorganization(self) -> None:
        # The second fork lies below the start, in what was taken on trust.
        for fork, first, expected in ((5, 3, [(3, 5), (5, 7)]), (4, 5, [(5, 7)])):
            node = self.stand_in()
            node.blocks = [*self.blocks[:fork], self.forge(fork, "valid")]

            def switch_after_some_polls(method: str, node: StandInNode = node) -> None:
                if node.calls.count("get_block_count") == 20:
                    node.blocks = self.blocks

            node.before_call = switch_after_some_polls
            summaries = audit("--node", node.url, f"--from={first}", "--to=7", "--follow", "--poll=0.01").objects
            self.assertEqual([(summary["from"], summary["to"]) for summary in summaries], expected)
            self.assertEqual(end_of(summaries[-1]), end_at(self.blocks[7]["block_header"]))
            self.assertEqual(node.refusal_count, 0)


class RecomputeTest(unittest.TestCase):
    @unittest.skipUnless("RXHASH_TEST_DATA" in os.environ, "RXHASH_TEST_DATA is not set")
    def test_the_script_makes_the_hashing_blobs_of_real_blocks(self) -> None:
        script = runpy.run_path(str(RECOMPUTE))
        keccak, varint = script["keccak256"], script["varint"]
        rows = read_table(Path(os.environ["RXHASH_TEST_DATA"], "mainnet_blocks.tsv"))
        rows = [row for row in rows if row["block_blob"] != "-"]
        self.assertGreater(len({row["tx_count"] for row in rows}), 5)
        for row in rows:
            blob, count = bytes.fromhex(row["block_blob"]), int(row["tx_count"])
            ids_start = len(blob) - 32 * count
            prefix = blob[43 : ids_start - len(varint(count)) - 1]  # Of the miner transaction.
            ids = [keccak(keccak(prefix) + keccak(b"\0") + bytes(32))]
            ids += [blob[start : start + 32] for start in range(ids_start, len(blob), 32)]
            self.assertEqual(script["hashing_blob"](blob, ids).hex(), row["hashing_blob"])


@needs("monerod")
class FixedDifficultyTest(unittest.TestCase):
    def test_a_running_a_pruned_and_a_stopped_node(self) -> None:
        folder = scratch_folder(self)
        with monerod(3, folder=folder) as node:
            flags = ("--data-dir", folder, "--fixed-difficulty=3", "--follow", "--poll=0.01", "--json")
            with background(*command_line(server, "verify-chain", *flags)) as follower:
                for height in range(1, 7):
                    mine(node, 1_700_000_000 + height)
                end = end_at(node.call("get_last_block_header")["block_header"])
                self.assertEqual(end_of(json.loads(read_until(follower, '"to":6')[-1])), end)
                self.check_rules(node, end)
                self.assertTrue(node.call("prune_blockchain")["pruned"])
                node.process.terminate()
                node.process.wait()
                self.assertEqual(end_of(audit("--data-dir", folder, "--fixed-difficulty=3").objects[0]), end)

                # The follower is still reading, and must not keep the node from starting.
                with monerod(3, folder=folder) as restarted:
                    mine(restarted, 1_700_000_100)
                    self.assertEqual(json.loads(read_until(follower, '"to":7')[-1])["result"], "checked")

    def check_rules(self, node: Monerod, end: tuple[int, str, int]) -> None:
        file = export(node, scratch_folder(self) / "blockchain.raw")
        for source in (("--node", node.url), ("--data-dir", node.folder), ("--export", file)):
            for flags, difficulties in (
                (("--network=other",), "reported"),
                (("--network=other", "--from=6"), "reported"),
                (("--fixed-difficulty=3",), "recomputed"),
            ):
                (report,) = audit(*source, *flags).objects
                self.assertEqual((end_of(report), report["difficulties"]), (end, difficulties))
            bad = rxhash(server, "verify-chain", "--json", *source, status=1).objects[-1]
            self.assertRegex(bad["cause"], "not mainnet: it looks like regtest.*--fixed-difficulty")
        source = ("--node", node.url)
        self.assertEqual(audit(*source, "--network=regtest", status=1).objects[-1]["reason"], "low_difficulty")
        self.assertEqual(audit(*source, "--fixed-difficulty=2", status=2).objects[-1]["result"], "misreported")
        bad = audit(*source, f"--fixed-difficulty={2**64 + 1}", status=1).objects[-1]
        self.assertEqual((bad["height"], bad["reason"]), (1, "low_difficulty"))
