"""The package's two shared libraries, as ctypes sees them: librxhash (rxhash.h), and the facts of proofs.cc.

ctypes serves every version of CPython with one file, and releases the GIL during each call.
"""

import ctypes
import functools
import struct
from ctypes import POINTER, Structure, c_bool, c_char, c_char_p, c_int32, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any, NamedTuple

from ._values import Error

FOLDER = Path(__file__).parent / "native"

DEVICES = {"any": 0, "cpu": 1, "gpu": 2}
MODES = {"auto": 0, "light": 1, "fast": 2}
NO_CPU_SELF_TEST = 64
LOG_WARNING = 1
PRIORITY_BULK = 2
NONCE_AT_START = 1
KEY_PIN = 1
KEY_NO_WAIT = 2

LogFunction = ctypes.CFUNCTYPE(None, c_void_p, c_int32, c_char_p)


def _fields(*groups: tuple[Any, str]) -> list[tuple[str, Any]]:
    """The fields of a structure, from each type and the names that have it."""
    return [(name, kind) for kind, names in groups for name in names.split()]


class ErrorReport(Structure):
    _fields_ = _fields((c_int32, "code"), (c_char * 508, "message"))


class Options(Structure):
    _fields_ = _fields(
        (c_size_t, "size"),
        (c_int32, "device mode"),
        (c_uint32, "flags cpu_threads"),
        (c_char_p, "gpus gpu_placement"),
        (c_uint64, "host_memory_bytes gpu_memory_bytes"),
        (c_size_t, "max_key_size max_input_size max_block_size"),
        (ctypes.c_double, "audit_fraction"),
        (LogFunction, "log"),
        (c_void_p, "log_context"),
        (ctypes.c_int64, "log_level"),
    )


class EngineInfo(Structure):
    _fields_ = _fields((c_size_t, "size device_count"), (c_char_p, "device_reason"))


class DeviceInfo(Structure):
    _fields_ = _fields(
        (c_size_t, "size"),
        (c_char_p, "name model"),
        (c_int32, "kind best_mode in_service checks_only"),
        (c_uint64, "full_batch_size hash_count key_budget_bytes key_used_bytes"),
    )


class CallOptions(Structure):
    _fields_ = _fields(
        (c_size_t, "size"),
        (c_int32, "device mode priority"),
        (c_uint32, "timeout_ms"),
        (c_char_p, "client"),
        (c_void_p, "canceller"),
    )


class Item(Structure):
    _fields_ = _fields(
        (c_size_t, "size"),
        (c_char_p, "algorithm key"),
        (c_size_t, "key_size"),
        (c_char_p, "input"),
        (c_size_t, "input_size"),
        (c_char_p, "block"),
        (c_size_t, "block_size"),
        (c_uint64, "difficulty_low difficulty_high"),
        (c_char_p, "target"),
        (c_uint64, "block_difficulty_low block_difficulty_high"),
        (c_char_p, "block_target claimed_hash"),
    )


class SearchRange(Structure):
    _fields_ = _fields(
        (c_size_t, "size"),
        (c_uint32, "nonce_offset flags"),
        (c_uint64, "first_nonce nonce_count searched_count match_count"),
    )


class Key(Structure):
    _fields_ = _fields(
        (c_size_t, "size"), (c_char_p, "algorithm key"), (c_size_t, "key_size"), (c_uint32, "flags pin_seconds")
    )


class Result(NamedTuple):
    """What the package reads of an rxhash_result. struct unpacks it several times faster than ctypes would."""

    code: int
    verdict: int
    hash: bytes
    commitment: bytes
    reached_difficulty: bytes  # Little-endian.
    block_id: bytes
    block_height: int
    nonce: int
    has_hash: bool
    meets_block_difficulty: bool


_RESULT = struct.Struct("=8x i i 32s 32s 16s 32s Q I 8x ? ? 2x")


def new_results(count: int) -> ctypes.Array[c_uint64]:
    results = (c_uint64 * (count * _RESULT.size // 8))()
    results[0] = _RESULT.size
    return results


def read_results(results: ctypes.Array[c_uint64], count: int) -> list[Result]:
    return list(map(Result._make, _RESULT.iter_unpack(ctypes.string_at(results, count * _RESULT.size))))


@functools.cache
def library() -> ctypes.CDLL:
    """Pass pointers and sizes as ctypes objects, since a bare int would be cut to 32 bits."""
    loaded = ctypes.CDLL(str(FOLDER / "librxhash.so.0"))
    loaded.rxhash_code_name.restype = c_char_p
    return loaded


def call(function: str, *arguments: object) -> None:
    """Calls a function of rxhash.h, whose last argument is added here. Raises Error if it fails."""
    report = ErrorReport()
    if getattr(library(), function)(*arguments, ctypes.byref(report)) != 0:
        raise Error(library().rxhash_code_name(report.code).decode(), report.message.decode(errors="replace"))


class Algorithm(NamedTuple):
    name: str
    nonce_offset: int | None
    by_commitment: bool
    big_endian: bool


class _AlgorithmFacts(Structure):
    _fields_ = _fields((c_char * 64, "name"), (c_int32, "nonce_offset"), (c_bool, "by_commitment big_endian"))


class BlockFacts(Structure):
    _fields_ = _fields(
        (ctypes.c_uint8 * 32, "id"),
        (c_uint64, "height hashing_blob_size"),
        (ctypes.c_uint8 * 128, "hashing_blob"),
        (_AlgorithmFacts, "algorithm"),
    )


@functools.cache
def _proofs() -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(FOLDER / "librxhash_proofs.so"))
    loaded.FindBuiltInAlgorithm.argtypes = (c_char_p, POINTER(_AlgorithmFacts))
    loaded.ReadBlockFacts.argtypes = (c_char_p, c_size_t, POINTER(BlockFacts))
    loaded.FindBuiltInAlgorithm.restype = loaded.ReadBlockFacts.restype = c_bool
    return loaded


@functools.lru_cache(maxsize=64)
def find_algorithm(name: str) -> Algorithm | None:
    """The built-in algorithm of this name in any of its spellings. The empty name is rx/0."""
    facts = _AlgorithmFacts()
    if not _proofs().FindBuiltInAlgorithm((name or "rx/0").encode(), facts):
        return None
    offset = facts.nonce_offset if facts.nonce_offset >= 0 else None
    return Algorithm(facts.name.decode(), offset, facts.by_commitment, facts.big_endian)


def read_block(block: bytes) -> BlockFacts | None:
    """None unless it is a Monero block whose proof of work is RandomX."""
    facts = BlockFacts()
    return facts if _proofs().ReadBlockFacts(block, len(block), facts) else None
