"""Checks a server's answers against their requests, as client/sdk/answers.cc does.

Only the hash is taken on trust. The verdict, the commitment, the difficulty reached and a block's id must all follow
from that hash and from what was sent. An answer that does not raises Error("unsound_answer").
"""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from . import _native
from ._items import Bound, Item, NonceRange
from ._native import Algorithm
from ._values import Error, Match, Result, Verdict

T = TypeVar("T")
Message = Any

_LARGEST = (1 << 256) - 1
_VERDICTS: dict[int, Verdict] = {1: "valid", 2: "low_difficulty", 3: "hash_mismatch"}


def expect(holds: object, contradiction: str) -> None:
    if not holds:
        raise Error("unsound_answer", f"the server's answer is unsound: {contradiction}")


def _commitment(data: bytes, digest: bytes) -> bytes:
    return hashlib.blake2b(data + digest, digest_size=32).digest()


def _value(rule: Algorithm, digest: bytes, commitment: bytes) -> int:
    return int.from_bytes(commitment if rule.by_commitment else digest, "big" if rule.big_endian else "little")


def _meets(value: int, bound: Bound | None) -> bool:
    if bound is None:
        return False
    return value * bound <= _LARGEST if isinstance(bound, int) else value <= int.from_bytes(bound, "big")


def _check_reached(value: int, answer: Message) -> int:
    reached = min(_LARGEST // max(value, 1), (1 << 128) - 1)
    expect(answer.reached_difficulty == str(reached), "the difficulty reached is not that of the hash")
    return reached


def _under_rule_of(algorithm: str, check: Callable[[Algorithm], T]) -> T:
    """Only the server knows the rule of an algorithm from its own files, so there any rule will do."""
    if rule := _native.find_algorithm(algorithm):
        return check(rule)
    for by_commitment, big_endian in ((False, True), (True, False), (True, True)):
        try:
            return check(Algorithm(algorithm, None, by_commitment, big_endian))
        except Error:
            pass
    return check(Algorithm(algorithm, None, False, False))


def _check_commitment(rule: Algorithm, data: bytes | None, answer: Message) -> bytes:
    """Without the input, only its length can be checked."""
    expect(len(answer.hash) == 32, "the hash is missing or is not 32 bytes")
    commitment = answer.commitment if data is None else _commitment(data, answer.hash)
    if rule.by_commitment or answer.commitment:
        is_right = answer.commitment == commitment and len(commitment) == 32
        expect(is_right, "the commitment is not that of the input and its hash")
    return commitment


def read_hash(item: Item, answer: Message) -> bytes:
    expect(len(answer.hash) == 32, "the hash is missing or is not 32 bytes")
    return bytes(answer.hash)


def read_verdict(item: Item, answer: Message) -> Result:
    algorithm, data, block_id, height = item.algorithm, item.data, None, None
    if item.is_block:
        block = _native.read_block(item.data)
        expect(block, "it judges a block that this client cannot read")
        assert block
        algorithm, data = block.algorithm.name.decode(), bytes(block.hashing_blob)[: block.hashing_blob_size]
        block_id, height = bytes(block.id), block.height
        said = (answer.block.algorithm, answer.block.hashing_blob, answer.block.id, answer.block.height % (1 << 64))
        expect(said == (algorithm, data, block_id, height), "it describes another block than the one that was sent")

    def judge(rule: Algorithm) -> Result:
        said, claim = _VERDICTS.get(answer.verdict), item.claimed_hash
        # A server need not run RandomX for a claim whose own commitment misses the difficulty.
        if not answer.hash and said == "low_difficulty" and rule.by_commitment and claim:
            is_met = _meets(_value(rule, claim, _commitment(data, claim)), item.bound)
            expect(not is_met and not answer.meets_block_difficulty, "it rejects a claim without having hashed")
            return Result(said, None, None, None, False, block_id, height)

        commitment = _check_commitment(rule, data, answer)
        value = _value(rule, answer.hash, commitment)
        verdict: Verdict = "valid" if _meets(value, item.bound) else "low_difficulty"
        if claim and claim != answer.hash:
            verdict = "hash_mismatch"
        expect(said == verdict, f"it says {said}, but its own hash gives {verdict}")
        is_block = verdict == "valid" and _meets(value, item.block_bound)
        expect(answer.meets_block_difficulty == is_block, "its block flag does not follow from its hash")
        return Result(verdict, answer.hash, commitment, _check_reached(value, answer), is_block, block_id, height)

    return _under_rule_of(algorithm, judge)


def _read_match(part: NonceRange, answer: Message) -> Match:
    def judge(rule: Algorithm) -> Match:
        offset, data = rule.nonce_offset if part.offset is None else part.offset, None
        if offset is not None:
            expect(offset + 4 <= len(part.item.data), "the input has no room for a nonce")
            data = part.item.data[:offset] + answer.nonce.to_bytes(4, "little") + part.item.data[offset + 4 :]
        value = _value(rule, answer.hash, _check_commitment(rule, data, answer))
        expect(_meets(value, part.item.bound), f"the hash of nonce {answer.nonce} misses the difficulty")
        return Match(answer.nonce, answer.hash, _check_reached(value, answer))

    return _under_rule_of(part.item.algorithm, judge)


def read_matches(part: NonceRange, responses: Sequence[Message]) -> list[Match]:
    matches = []
    least = part.nonces.start
    for response in responses:
        for answer in response.results:
            is_next = least <= answer.nonce < min(response.next_nonce, part.nonces.stop)
            expect(is_next, f"nonce {answer.nonce} is repeated, out of order or out of range")
            matches.append(_read_match(part, answer))
            least = answer.nonce + 1
        expect(least <= response.next_nonce <= part.nonces.stop, "next_nonce goes back, or past the end of the range")
        least = response.next_nonce
    if least != part.nonces.stop:
        raise Error("unavailable", f"the server's stream ended before nonce {least}")
    expect(part.item.bound != 1 or len(matches) == len(part.nonces), "some hashes are left out")
    return matches
