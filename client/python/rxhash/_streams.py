"""Cuts an iterable into batches, keeps a bounded number of them running, and gives their answers in order.

If the iterable raises, the answers to its earlier values come first. A stream that is dropped cancels its calls.
"""

import asyncio
import time
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Generator, Iterable, Iterator
from typing import Any, TypeVar

from ._backend import Pace
from ._session import Session, Task
from ._values import Error
from ._work import Stream, value_of

T = TypeVar("T")

# A batch from a slow iterable starts once it is this old, full or not.
_LINGER_SECONDS = 0.02


class _Batch:
    def __init__(self, pace: Pace) -> None:
        self.entries: list[Any] = []
        self.began = 0.0
        self._pace = pace
        self._size = 0

    def has_room(self, size: int) -> bool:
        fits = len(self.entries) < self._pace.batch_size and self._size + size <= self._pace.batch_bytes
        return fits or not self.entries

    def add(self, entry: object, size: int) -> None:
        if not self.entries:
            self.began = time.monotonic()
        self.entries.append(entry)
        self._size += size

    def start(self, session: Session, stream: Stream[T]) -> Task[list[T | Error]]:
        """Leaves the batch empty."""
        entries, self.entries, self._size = self.entries, [], 0
        return session.start(lambda backend, call: stream.run(backend, call, entries))


def _start_batches(
    session: Session, pace: Pace, stream: Stream[T], values: Iterable[object]
) -> Iterator[Task[list[T | Error]] | Exception]:
    batch = _Batch(pace)
    failure = None
    try:
        for value in values:
            entry, size = stream.read(value)
            if not batch.has_room(size):
                yield batch.start(session, stream)
            batch.add(entry, size)
            if time.monotonic() - batch.began > _LINGER_SECONDS:
                yield batch.start(session, stream)
    except Exception as error:
        failure = error
    if batch.entries:
        yield batch.start(session, stream)
    if failure:
        yield failure


def answers(session: Session, pace: Pace, stream: Stream[T], values: Iterable[object]) -> Generator[T, None, None]:
    """Reads `values` on the caller's thread, since an iterable such as a database's cursor may be bound to it."""
    running: deque[Task[list[T | Error]]] = deque()
    failure = None
    try:
        for started in _start_batches(session, pace, stream, values):
            if isinstance(started, Exception):
                failure = started
                break
            running.append(started)
            while running and (len(running) >= pace.call_count or running[0].future.done()):
                yield from (value_of(outcome) for outcome in running.popleft().wait())
        while running:
            yield from (value_of(outcome) for outcome in running.popleft().wait())
        if failure:
            raise failure
    finally:
        for task in reversed(running):
            task.cancel()


async def _each(values: Iterable[object]) -> AsyncIterator[object]:
    for value in values:
        yield value


async def answers_async(
    session: Session, pace: Pace, stream: Stream[T], values: Iterable[object] | AsyncIterable[object]
) -> AsyncGenerator[T, None]:
    """Reads `values` in a task of its own, so that answers come while it waits for the next value."""
    batch = _Batch(pace)
    running: deque[tuple[Task[list[T | Error]], asyncio.Future[list[T | Error]]]] = deque()
    changed, emptied = asyncio.Event(), asyncio.Event()

    async def fill_batches() -> None:
        async for value in values if isinstance(values, AsyncIterable) else _each(values):
            entry, size = stream.read(value)
            if not batch.has_room(size):
                emptied.clear()
                await emptied.wait()
            batch.add(entry, size)
            changed.set()

    def note_end(future: asyncio.Future[Any]) -> None:
        if not future.cancelled():
            future.exception()  # Or asyncio would log the failures that come after the stream's first.
        changed.set()

    reader = asyncio.create_task(fill_batches())
    reader.add_done_callback(note_end)
    try:
        while batch.entries or running or not reader.done():
            if batch.entries and len(running) < pace.call_count:
                task = batch.start(session, stream)
                running.append((task, asyncio.wrap_future(task.future)))
                running[-1][1].add_done_callback(note_end)
                emptied.set()
            elif running and running[0][1].done():
                for outcome in running.popleft()[1].result():
                    yield value_of(outcome)
            else:
                changed.clear()
                await changed.wait()
        reader.result()
    finally:
        reader.cancel()
        for task, future in reversed(running):
            task.cancel()
            future.cancel()
