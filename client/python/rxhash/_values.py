"""What callers give and get."""

from dataclasses import KW_ONLY, dataclass
from typing import Literal, NoReturn

Bytes = bytes | bytearray | memoryview
Difficulty = int | str
Target = Bytes | str
Verdict = Literal["valid", "low_difficulty", "hash_mismatch"]

_RETRYABLE_CODES = frozenset({"busy", "device_failed", "out_of_memory", "timed_out", "unavailable"})


class Error(Exception):
    """Something could not be computed. It says nothing about whether a share is valid.

    `code` names the cause, such as "malformed_block". If `retryable` is true, the same call may succeed later.
    """

    def __init__(self, code: str, message: str, retryable: bool | None = None) -> None:
        super().__init__(code, message, retryable)
        self.code = code
        self.message = message
        self.retryable = code in _RETRYABLE_CODES if retryable is None else retryable

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


@dataclass(slots=True)
class Share:
    """A hashing blob for `verify_many`. The fields are the arguments of `verify`."""

    key: Bytes
    blob: Bytes
    _: KW_ONLY
    difficulty: Difficulty | None = None
    target: Target | None = None
    claimed_hash: Bytes | None = None
    block_difficulty: Difficulty | None = None
    block_target: Target | None = None
    algorithm: str | None = None


@dataclass(slots=True)
class Block:
    """A whole Monero block for `verify_many`. The fields are the arguments of `verify_block`."""

    key: Bytes
    block: Bytes
    _: KW_ONLY
    difficulty: Difficulty


@dataclass(frozen=True, slots=True)
class Result:
    """The verdict on a share or a block. It is true only if the proof is valid."""

    verdict: Verdict
    # These three are None only if a claimed hash failed on its commitment, so that RandomX did not need to run.
    hash: bytes | None
    commitment: bytes | None
    reached_difficulty: int | None
    meets_block_difficulty: bool
    # These two are None unless a whole block was given.
    block_id: bytes | None
    height: int | None

    @property
    def valid(self) -> bool:
        return self.verdict == "valid"

    @property
    def error(self) -> None:
        """Always None. A Failure has one."""

    def __bool__(self) -> bool:
        return self.valid


@dataclass(frozen=True, slots=True)
class Failure:
    """Takes a Result's place in `verify_many` for a proof that could not be computed.

    Asking it for a verdict raises its error, so it cannot pass for a valid proof or for an invalid one.
    """

    error: Error

    def __bool__(self) -> NoReturn:
        raise self.error

    @property
    def valid(self) -> NoReturn:
        raise self.error

    @property
    def verdict(self) -> NoReturn:
        raise self.error


@dataclass(frozen=True, slots=True)
class Match:
    """A nonce that `search` found."""

    nonce: int
    hash: bytes
    reached_difficulty: int
