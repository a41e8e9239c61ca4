"""Each public method as work for a back end, so that the blocking classes and asyncio's share it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from . import _items
from ._backend import Backend, Call, Pace
from ._items import Item, NonceRange
from ._session import Work
from ._values import Block, Bytes, Error, Failure, Match, Result, Share

T = TypeVar("T")


def value_of(outcome: T | Error) -> T:
    if isinstance(outcome, Error):
        raise outcome
    return outcome


def hash_one(key: Bytes, blob: Bytes, algorithm: str | None) -> Work[bytes]:
    item = _items.read_input(key, blob, algorithm)
    return lambda backend, call: value_of(backend.hash(call, [item], False)[0])


def verify_one(proof: Share | Block) -> Work[Result]:
    item = _items.read_proof(proof)
    return lambda backend, call: value_of(backend.verify(call, [item], False)[0])


def open_only(backend: Backend, call: Call) -> None:
    """The session has opened the back end by the time that it runs this."""


def find_pace(backend: Backend, call: Call) -> Pace:
    return backend.pace(call)


@dataclass
class Stream(Generic[T]):
    """How the values of a caller's iterable become answers. An Error among the answers ends the stream there."""

    read: Callable[[Any], tuple[Any, int]]  # Gives a batch's entry for a value, and its size in bytes.
    run: Callable[[Backend, Call, list[Any]], list[T | Error]]


def _sized(item: Item) -> tuple[Item, int]:
    other_fields = 256
    return item, len(item.key) + len(item.data) + other_fields


def hashes(key: Bytes, algorithm: str | None) -> Stream[bytes]:
    name, key = _items.read_algorithm(algorithm), _items.read_bytes("key", key)
    return Stream(
        lambda blob: _sized(Item(name, key, _items.read_bytes("blob", blob))),
        lambda backend, call, items: backend.hash(call, items, True),
    )


def verdicts() -> Stream[Result | Failure]:
    def read(proof: Share | Block) -> tuple[Item | Error, int]:
        try:
            return _sized(_items.read_proof(proof))
        except Error as error:
            return error.with_traceback(None), 0

    def run(backend: Backend, call: Call, entries: list[Item | Error]) -> list[Result | Failure | Error]:
        items = [entry for entry in entries if isinstance(entry, Item)]
        computed = iter(backend.verify(call, items, True) if items else ())
        outcomes = (next(computed) if isinstance(entry, Item) else entry for entry in entries)
        return [Failure(outcome) if isinstance(outcome, Error) else outcome for outcome in outcomes]

    return Stream(read, run)


def parts_of(whole: NonceRange, pace: Pace) -> Iterator[NonceRange]:
    for start in range(0, len(whole.nonces), pace.batch_size):
        yield whole._replace(nonces=whole.nonces[start : start + pace.batch_size])


def matches(pace: Pace) -> Stream[Match]:
    """Each part of the range counts as a whole batch."""
    return Stream(lambda part: (part, pace.batch_bytes), lambda backend, call, parts: [*backend.search(call, parts[0])])
