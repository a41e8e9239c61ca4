"""gRPC's channels, kept out of the way of a fork.

gRPC hangs in the child of a process in which it was running. Its own support for forking is no cure: under it, grpcio
1.80 ends the child with status 64. So every channel is closed before a fork, and the fork waits until gRPC has stopped.
Each process opens its channels again when it next needs them.
"""

import contextlib
import os
import re
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ._values import Error

GrpcChannel = Any

_lock = threading.RLock()  # Held during a fork, and while a call is started.
_channels: "weakref.WeakSet[Channel]" = weakref.WeakSet()
_has_run = False  # Whether a channel has been opened since the last fork.
_ran_at_fork = False
_is_unusable = False


class Channel:
    def __init__(self, connect: Callable[[], GrpcChannel]) -> None:
        self.close_count = 0
        self._connect = connect
        self._channel: GrpcChannel = None

    @contextlib.contextmanager
    def opened(self) -> Iterator[GrpcChannel]:
        """Start a call in this block, and wait for it outside."""
        global _has_run
        if _is_unusable:
            advice = 'fork before the program uses gRPC itself, or use multiprocessing\'s "spawn"'
            raise Error("unavailable", f"gRPC was running when this process was forked; {advice}", retryable=False)
        with _lock:
            if self._channel is None:
                self._channel, _has_run = self._connect(), True
                _channels.add(self)
            yield self._channel

    def close(self) -> None:
        """Cancels its calls."""
        with _lock:
            channel, self._channel = self._channel, None
            if channel is not None:
                self.close_count += 1
                channel.close()


def _is_grpc_running() -> bool:
    """It stops some milliseconds after its last channel has closed, and only its threads show when."""
    for thread in os.listdir("/proc/self/task"):
        with contextlib.suppress(OSError):
            if re.match(r"grpc|event_engine|lifeguard|\w+-execut", Path("/proc/self/task", thread, "comm").read_text()):
                return True
    return False


def _before_fork() -> None:
    global _has_run, _ran_at_fork
    _lock.acquire()
    for channel in list(_channels):
        channel.close()
    # It will not stop if the program has channels of its own.
    deadline = time.monotonic() + (5 if _has_run else 0)
    _has_run = False
    while (_ran_at_fork := _is_grpc_running()) and time.monotonic() < deadline:
        time.sleep(0.005)


def _in_child() -> None:
    global _lock, _is_unusable
    _lock = threading.RLock()
    _is_unusable |= _ran_at_fork


os.register_at_fork(before=_before_fork, after_in_parent=lambda: _lock.release(), after_in_child=_in_child)
