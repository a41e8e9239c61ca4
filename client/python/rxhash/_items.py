"""Reads a caller's arguments into the items that both back ends take.

A value of the wrong type is the program's mistake, and raises TypeError. A wrong value may have come from a miner, and
raises Error.
"""

import re
from typing import NamedTuple

from . import _native
from ._values import Block, Bytes, Difficulty, Error, Share, Target

NONCE_END = 1 << 32

# What a proof must meet: a difficulty, or the 32 big-endian bytes of the largest value that passes.
Bound = int | bytes


class Item(NamedTuple):
    algorithm: str  # Empty for the default.
    key: bytes
    data: bytes
    is_block: bool = False
    bound: Bound | None = None
    block_bound: Bound | None = None
    claimed_hash: bytes | None = None


class NonceRange(NamedTuple):
    item: Item
    offset: int | None
    nonces: range


class KeyRequest(NamedTuple):
    algorithm: str
    key: bytes
    pin: bool = False
    pin_seconds: int = 0  # Zero means no limit.
    dataset: bool = False
    wait: bool = False


def invalid(message: str) -> Error:
    return Error("invalid_argument", message)


def read_bytes(name: str, value: Bytes) -> bytes:
    """Copies a buffer, since its owner may change it before it is hashed."""
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    raise TypeError(f"{name} must be bytes, not {type(value).__name__}; for hex, use bytes.fromhex")


def read_integer(name: str, value: object, least: int, most: int) -> int:
    if not isinstance(value, int) or isinstance(value, bool):
        raise TypeError(f"{name} must be an int, not {type(value).__name__}")
    if not least <= value <= most:
        raise invalid(f"{name} must be from {least} to {most}")
    return value


def read_algorithm(name: str | None) -> str:
    if name is None:
        return ""
    if not isinstance(name, str):
        raise TypeError(f"algorithm must be a str, not {type(name).__name__}")
    if not re.fullmatch(r"[!-~]{1,64}", name):
        raise Error("unknown_algorithm", f"unknown algorithm {name[:64]!r}")
    return name


def _read_difficulty(name: str, value: Difficulty) -> int:
    if isinstance(value, str):
        if not re.fullmatch(r"[0-9]{1,80}|0[xX][0-9a-fA-F]{1,80}", value):
            raise invalid(f"{name} {value[:48]!r} is not a whole number in decimal, or in hex after 0x")
        value = int(value, 10 if value.isdigit() else 16)
    return read_integer(name, value, 1, (1 << 128) - 1)


def _read_target(name: str, value: Target, algorithm: str) -> Bound:
    if isinstance(value, str):
        if not re.fullmatch(r"([0-9a-fA-F]{2})+", value):
            raise invalid(f"{name} is not whole bytes of hex")
        target = bytes.fromhex(value)
    else:
        target = read_bytes(name, value)
        # Stratum's eight digits would otherwise pass for an 8-byte target, of a difficulty under 6.
        if re.fullmatch(rb"[0-9a-fA-F]{8,}", target):
            raise invalid(f"the bytes of {name} are hex digits; give hex as a str")
    if len(target) == 32:
        return target
    if len(target) not in (4, 8):
        raise invalid(f"{name} has {len(target)} bytes; stratum's has 4 or 8, and a whole one has 32")
    # YadaCoin's pools write a 64-bit number, where the others write its bytes from the least significant.
    known = _native.find_algorithm(algorithm)
    is_number = known is not None and known.name == "rx/yada"
    divisor = int.from_bytes(target, "big" if is_number else "little")
    if divisor == 0:
        raise invalid(f"{name} is zero")
    return ((1 << (64 if is_number else 8 * len(target))) - 1) // divisor


def _read_bound(prefix: str, difficulty: Difficulty | None, target: Target | None, algorithm: str) -> Bound | None:
    if target is None:
        return None if difficulty is None else _read_difficulty(prefix + "difficulty", difficulty)
    if difficulty is not None:
        raise invalid(f"give a {prefix}difficulty or a {prefix}target, not both")
    return _read_target(prefix + "target", target, algorithm)


def read_input(key: Bytes, blob: Bytes, algorithm: str | None) -> Item:
    return Item(read_algorithm(algorithm), read_bytes("key", key), read_bytes("blob", blob))


def read_proof(proof: Share | Block) -> Item:
    if isinstance(proof, Block):
        difficulty = _read_difficulty("difficulty", proof.difficulty)
        return Item("", read_bytes("key", proof.key), read_bytes("block", proof.block), True, difficulty)
    if not isinstance(proof, Share):
        raise TypeError(f"a proof must be a Share or a Block, not {type(proof).__name__}")
    algorithm = read_algorithm(proof.algorithm)
    key, blob = read_bytes("key", proof.key), read_bytes("blob", proof.blob)
    bound = _read_bound("", proof.difficulty, proof.target, algorithm)
    if bound is None:
        raise invalid("give a difficulty or a target")
    block_bound = _read_bound("block_", proof.block_difficulty, proof.block_target, algorithm)
    claim = None if proof.claimed_hash is None else read_bytes("claimed_hash", proof.claimed_hash)
    if claim is not None and len(claim) != 32:
        raise invalid(f"claimed_hash has {len(claim)} bytes, not 32")
    return Item(algorithm, key, blob, False, bound, block_bound, claim)


def read_range(share: Share, offset: int | None, first: int, count: int | None) -> NonceRange:
    first = read_integer("first_nonce", first, 0, NONCE_END - 1)
    end = NONCE_END if count is None else first + read_integer("nonce_count", count, 1, NONCE_END)
    if end > NONCE_END:
        raise invalid("first_nonce and nonce_count reach past the last nonce, 2^32 - 1")
    if offset is not None:
        read_integer("nonce_offset", offset, 0, (1 << 31) - 1)
    return NonceRange(read_proof(share), offset, range(first, end))


def read_key(
    key: Bytes, algorithm: str | None, pin: bool, pin_seconds: int | None, dataset: bool, wait: bool
) -> KeyRequest:
    seconds = 0 if pin_seconds is None else read_integer("pin_seconds", pin_seconds, 1, NONCE_END - 1)
    return KeyRequest(read_algorithm(algorithm), read_bytes("key", key), pin or seconds > 0, seconds, dataset, wait)
