"""verify-chain --keep-going on a generated chain with false proofs or damaged blocks."""

import os
from pathlib import Path

from client_support import Run, rxhash
from generated_chain import EPOCH, EPOCHS, PREVIOUS_ID, TIP, ChainCase, proof_count, records_of

TIMESTAMP = 4  # A byte of it that is worth hours.
NONCE = PREVIOUS_ID.stop


class KeepGoingTest(ChainCase):
    def damage(self, file: Path, *places: tuple[int, int]) -> None:
        """Flips a bit at each height and offset, in every copy of that block."""
        records, data = records_of(self.folder / "raw"), file.read_bytes()
        for height, offset in places:
            header = records[height][1][: NONCE + 4]
            data = data.replace(header, header[:offset] + bytes([header[offset] ^ 1]) + header[offset + 1 :])
        file.write_bytes(data)

    def audit_export(self, *flags: object) -> Run:
        arguments = ("verify-chain", "--export", self.folder / "raw", *EPOCHS, "--keep-going", "--json", *flags)
        return rxhash(self.address, *arguments, status=1)

    def test_every_bad_proof_is_listed_and_the_state_stops_at_the_first(self) -> None:
        heights = [700, 701, 1500, TIP]
        self.falsify(*heights)
        *listed, ending = self.audit("--keep-going", "--state", self.state, status=1).objects
        self.assertEqual([(bad["height"], bad["reason"]) for bad in listed], [(h, "low_difficulty") for h in heights])
        expected = {"result": "bad", "height": 700, "bad_heights": heights, "last_good_height": 699, "searched_to": TIP}
        self.assertEqual(ending, ending | expected)
        self.assertNotIn("search_stopped_by", ending)

        text = rxhash(
            self.address, *self.arguments("--keep-going", "--state", self.state, "--to=1499"), status=1
        ).stdout
        self.assertRegex(text, r"(?s)^bad block 700 .*\nbad block 701 .*\nbad: 2 bad blocks, .* up to height 1499\n$")
        self.falsify()
        (repaired,) = self.audit("--keep-going", "--state", self.state).objects
        self.assertEqual((repaired["resumed_from"], repaired["valid_proofs"], repaired["bad_heights"]), (700, TIP, []))

    def test_damage_to_a_database_blames_no_other_block(self) -> None:
        # One is the block that gives a key, and one sets later difficulties.
        places = ((EPOCH, NONCE), (600, TIMESTAMP), (1024, PREVIOUS_ID.start), (2000, NONCE))
        self.audit()
        keys = {item.key for request in self.server.requests for item in request.items}
        self.server.requests.clear()
        self.damage(self.folder / "fake/lmdb/data.mdb", *places)
        self.falsify(2200)
        ending = self.audit("--keep-going", status=1).objects[-1]
        self.assertEqual((ending["bad_heights"], ending["searched_to"]), ([EPOCH, 600, 1024, 2000, 2200], TIP))
        self.assertEqual({item.key for request in self.server.requests for item in request.items}, keys)

        self.server.requests.clear()
        ending = self.audit("--keep-going", "--sample=1", status=1).objects[-1]
        self.assertEqual((ending["bad_heights"], proof_count(self.server)), ([EPOCH, 600, 1024, 2000], 0))

    def test_a_damaged_genesis_is_not_another_network(self) -> None:
        file = self.folder / "raw"
        data = bytearray(file.read_bytes())
        data[records_of(file)[0][0] + 36] ^= 1  # Its nonce.
        file.write_bytes(data)
        ending = self.audit_export().objects[-1]
        self.assertEqual((ending["height"], ending["reason"]), (0, "wrong_id"))
        self.assertIn("genesis block is damaged", ending["cause"])

    def test_damage_to_an_export_is_traced_without_its_ids(self) -> None:
        self.damage(self.folder / "raw", (EPOCH, NONCE), (1024, PREVIOUS_ID.start), (2000, NONCE))
        ending = self.audit_export().objects[-1]
        self.assertEqual((ending["bad_heights"], ending["last_good_height"]), ([EPOCH, 1024, 2000], EPOCH - 1))

    def test_a_search_that_cannot_go_on_says_so_and_is_still_bad(self) -> None:
        file = self.folder / "raw"
        self.falsify(700)
        os.truncate(file, file.stat().st_size - 1)
        ending = self.audit_export().objects[-1]
        self.assertEqual((ending["bad_heights"], ending["searched_to"]), ([700], TIP - 1))
        self.assertIn("cut short", ending["search_stopped_by"])

        self.make(TIP)
        self.damage(file, (1800, TIMESTAMP))
        ending = self.audit_export("--from=1700").objects[-1]
        self.assertEqual(ending["bad_heights"], [1800])
        self.assertIn("depends on the timestamp of a bad block", ending["search_stopped_by"])

    def test_another_network_or_last_id_is_listed_too(self) -> None:
        wrong = rxhash(self.address, "verify-chain", "--data-dir", self.folder, "--keep-going", status=1).stdout
        self.assertRegex(wrong, r"^bad block 1 .*wrong_network.*\nbad: 1 bad block, from height 1\n$")
        ending = self.audit("--to=9", "--keep-going", "--expect-id", "ab" * 32, status=1).objects[-1]
        self.assertEqual((ending["reason"], ending["bad_heights"]), ("unexpected_id", [9]))
