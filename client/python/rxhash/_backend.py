"""What the two back ends have in common."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, Protocol

from ._items import Item, KeyRequest, NonceRange
from ._values import Error, Match, Result


class Call:
    """One use of a back end. Any thread may cancel it."""

    def __init__(self) -> None:
        self.cancellation: Error | None = None
        self._lock = threading.RLock()  # A signal handler may cancel the call that it has interrupted.
        self._stop: Callable[[], object] | None = None

    def cancel(self, cause: Error) -> None:
        with self._lock:
            self.cancellation = self.cancellation or cause
            if self._stop:
                self._stop()

    @contextmanager
    def stopped_by(self, stop: Callable[[], object]) -> Iterator[None]:
        """While the block runs, cancelling calls `stop`. Raises at once if the call is cancelled already."""
        try:
            with self._lock:
                self._stop = stop
                if self.cancellation:
                    raise self.cancellation
            yield
        finally:
            with self._lock:
                self._stop = None

    def sleep(self, seconds: float) -> None:
        cancelled = threading.Event()
        with self.stopped_by(cancelled.set):
            cancelled.wait(seconds)


class Pace(NamedTuple):
    """How a stream is cut into calls, and how many of them run at once."""

    batch_size: int
    batch_bytes: int
    call_count: int


def pace_for(full_batch_size: int, most_items: int = 1024, most_bytes: int = 1 << 20) -> Pace:
    """For devices that so many hashes keep busy.

    They get four times as many, so that the next batch is ready when one ends. Proxies allow about 100 calls at once.
    """
    window = max(4 * full_batch_size, 256)
    batch_size = max(min(window // 8, 1024, most_items), 1)
    return Pace(batch_size, min(most_bytes, 1 << 20), min(window // batch_size, 96))


class Backend(Protocol):
    """Thread-safe. Each method blocks, and raises Error if it fails as a whole. Bulk work yields to other work."""

    def pace(self, call: Call) -> Pace: ...

    def hash(self, call: Call, items: Sequence[Item], bulk: bool) -> list[bytes | Error]: ...

    def verify(self, call: Call, items: Sequence[Item], bulk: bool) -> list[Result | Error]: ...

    def search(self, call: Call, part: NonceRange) -> list[Match]: ...

    def prepare_key(self, call: Call, request: KeyRequest) -> None: ...

    def release_key(self, call: Call, request: KeyRequest) -> None: ...

    def close(self) -> None: ...
