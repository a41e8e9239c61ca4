"""verify-chain --sample on a generated chain. sample_test.cc has the odds."""

import signal
import threading

from client_support import rxhash
from generated_chain import EPOCHS, PREVIOUS_ID, TIP, ChainCase, proof_count, records_of
from rxhash.v1 import rxhash_pb2 as api
from stand_in_node import StandInNode

SEEDED = ("--sample=30", "--sample-seed=0123")


class SamplingTest(ChainCase):
    def stand_in_node(self) -> StandInNode:
        blobs = [blob for _, blob in records_of(self.folder / "raw")]
        ids = [blob[PREVIOUS_ID].hex() for blob in blobs[1:]] + [self.made["last_block_id"]]
        blocks = [
            {"blob": blob.hex(), "block_header": {"height": height, "hash": ids[height], "major_version": blob[0]}}
            for height, blob in enumerate(blobs)
        ]
        node = self.enterContext(StandInNode(blocks))
        node.bulk_limit = 1000
        return node

    def heights(self, *flags: object) -> list[int]:
        return [block["height"] for block in self.audit("--print-blocks", *flags).objects[:-1]]

    def test_the_result_is_sampled_and_counts_only_what_was_hashed(self) -> None:
        *blocks, report = self.audit("--sample=30", "--print-blocks").objects
        heights = [block["height"] for block in blocks]
        self.assertEqual(heights[-100:], list(range(TIP - 99, TIP + 1)))
        self.assertTrue(110 < len(set(heights)) == proof_count(self.server) <= 130)
        work = sum(int(item.difficulty) for request in self.server.requests for item in request.items)
        expected = self.made | {"result": "sampled", "sample_size": 30, "to": TIP, "trusted": []}
        expected |= {"valid_proofs": len(heights), "unhashed_proofs": TIP - len(heights), "proven_work": str(work)}
        self.assertEqual(report, report | expected)
        self.assertNotIn("proof_digest", report)

        self.assertEqual(self.heights("--sample=30", "--sample-seed", report["sample_seed"]), heights)
        self.assertNotEqual(self.heights("--sample=30"), heights)

    def test_the_text_says_what_follows_and_never_checked(self) -> None:
        text = rxhash(self.address, *self.arguments("--sample=300", "--sample-seed=AB")).stdout
        self.assertIn("a chain that lacks 3% of its RandomX work would slip through about once in 10,000 tries", text)
        self.assertRegex(text, r"sample seed +ab\ntrusted +that whoever made the chain did not know")
        self.assertRegex(text.splitlines()[-1], rf"^sampled heights 1 to {TIP} in .* valid, \d+ not hashed; last id")
        self.assertNotIn("checked", text)

    def test_all_three_sources_give_the_same_draw(self) -> None:
        expected = self.heights(*SEEDED)
        for source in (("--export", self.folder / "raw"), ("--node", self.stand_in_node().url)):
            result = rxhash(self.address, "verify-chain", *source, *EPOCHS, *SEEDED, "--json", "--print-blocks")
            self.assertEqual([block["height"] for block in result.objects[:-1]], expected)

    def test_a_source_learns_nothing_of_the_draw_and_is_never_asked_again(self) -> None:
        node = self.stand_in_node()
        sent_before_each_call: list[int] = []
        node.before_call = lambda method: sent_before_each_call.append(proof_count(self.server))
        calls = []
        for size in (1, 200):
            self.server.requests.clear()
            rxhash(self.address, "verify-chain", "--node", node.url, *EPOCHS, f"--sample={size}")
            calls.append(sorted(node.calls))
            node.calls.clear()
        self.assertEqual((calls[0], set(sent_before_each_call)), (calls[1], {0}))

    def test_a_false_proof_that_is_drawn_or_new_is_bad_and_no_block_is_good(self) -> None:
        drawn = self.heights(*SEEDED)[5]
        self.falsify(drawn, TIP - 99)
        (bad,) = self.audit(*SEEDED, status=1).objects
        self.assertEqual((bad["reason"], bad["height"], bad["sample_seed"]), ("low_difficulty", drawn, "0123"))
        self.assertNotIn("last_good_height", bad)
        ending = self.audit(*SEEDED, "--keep-going", status=1).objects[-1]
        self.assertEqual(ending["bad_heights"], [drawn, TIP - 99])

    def test_a_broken_rule_is_found_in_a_block_that_is_not_drawn(self) -> None:
        file = self.folder / "raw"
        data = bytearray(file.read_bytes())
        data[records_of(file)[1000][0] + PREVIOUS_ID.start] ^= 1
        file.write_bytes(data)
        (bad,) = rxhash(self.address, "verify-chain", "--export", file, *EPOCHS, *SEEDED, "--json", status=1).objects
        self.assertEqual((bad["reason"], bad["height"], proof_count(self.server)), ("broken_link", 1000, 0))

    def test_a_draw_that_is_not_hashed_is_no_pass(self) -> None:
        self.server.item_error = lambda item: api.Error(message="no room") if proof_count(self.server) > 9 else None
        self.assertEqual([line["result"] for line in self.audit(*SEEDED, status=2).objects], ["failed"])

        called, released = threading.Event(), threading.Event()
        self.addCleanup(released.set)

        def hold(request: object, context: object) -> None:
            called.set()
            released.wait()

        self.server.before_batch = hold
        process = self.start(*SEEDED)
        called.wait()
        process.send_signal(signal.SIGINT)
        self.assertIn("interrupted: nothing has confirmed", process.communicate()[0])

    def test_options_that_do_not_fit_are_refused(self) -> None:
        for flags, cause in (
            (("--sample=0",), "from 1 to 100000"),
            (("--sample-seed=ab",), "--sample"),
            (("--sample=1", "--sample-seed=xyz"), "--sample-seed"),
            (("--sample=1", "--sample-seed", ""), "--sample-seed"),
            (("--sample=1", "--follow"), "neither --state nor --follow"),
            (("--sample=1", "--state", self.state), "neither --state nor --follow"),
        ):
            self.assertIn(cause, self.audit(*flags, status=2).stderr)
