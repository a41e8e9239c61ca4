"""Runs calls on a back end, and looks after it through closing, exit and fork."""

import os
import queue
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from typing import Generic, TypeVar

from ._backend import Backend, Call
from ._values import Error

T = TypeVar("T")
Work = Callable[[Backend, Call], T]


class _Threads:
    """Runs functions on up to 256 threads, which it starts as they are needed.

    ThreadPoolExecutor would not do: Python waits for its threads at exit, before anything can cancel their calls.
    """

    def __init__(self) -> None:
        self._waiting: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._thread_count = 0
        self._unfinished_count = 0

    def start(self, function: Callable[[], None]) -> None:
        with self._lock:
            if self._thread_count < min(self._unfinished_count + 1, 256):
                threading.Thread(target=self._serve, name="rxhash", daemon=True).start()
                self._thread_count += 1
            self._unfinished_count += 1
        self._waiting.put(function)

    def _serve(self) -> None:
        while True:
            self._waiting.get()()
            with self._lock:
                self._unfinished_count -= 1


class Task(Generic[T]):
    """A call that runs on another thread."""

    def __init__(self) -> None:
        self.call = Call()
        self.future: Future[T] = Future()
        self.process = os.getpid()

    def cancel(self) -> None:
        if self.process == os.getpid():
            self.call.cancel(Error("cancelled", "the call was cancelled"))

    def wait(self) -> T:
        """Ctrl-C interrupts the wait, and cancels the call."""
        if self.process != os.getpid():
            raise Error("cancelled", "the call was started before a fork, and goes on only in the parent")
        try:
            return self.future.result()
        finally:
            self.cancel()


class Session:
    """Thread-safe. It opens its back end at the first call, and again at the first call of a forked child."""

    def __init__(self, open_backend: Callable[[], Backend]) -> None:
        self.open_backend = open_backend
        self._closed = False
        self._backend: Backend | None = None
        self._start_afresh()
        _sessions.add(self)

    def run(self, work: Work[T], call: Call | None = None) -> T:
        """On the caller's thread."""
        call = call or Call()
        try:
            with self._changed:
                if self._closed:
                    raise Error("closed", "the engine or client is closed")
                self._calls[call] = threading.get_ident()
            return work(self._backend or self._open(), call)
        except Error:
            if call.cancellation:
                raise call.cancellation from None
            raise
        finally:
            with self._changed:
                self._calls.pop(call, None)
                if self._closed:
                    self._changed.notify_all()

    def start(self, work: Work[T]) -> Task[T]:
        task: Task[T] = Task()
        task.future.set_running_or_notify_cancel()

        def run() -> None:
            try:
                task.future.set_result(self.run(work, task.call))
            except BaseException as error:
                task.future.set_exception(error)

        _threads.start(run)
        return task

    def close(self) -> None:
        """Ends the calls in progress, and waits for them. A signal handler does not wait for the call under it."""
        with self._changed:
            self._closed = True
            for call in list(self._calls):
                call.cancel(Error("closed", "the engine or client was closed during the call"))
            self._changed.wait_for(lambda: set(self._calls.values()) <= {threading.get_ident()})
            backend, self._backend = self._backend, None
        if backend:
            backend.close()

    def _open(self) -> Backend:
        with self._opening:
            self._backend = self._backend or self.open_backend()
            return self._backend

    def _start_afresh(self) -> None:
        # A parent's back end has no threads in the child, so even freeing it could wait for ever.
        if self._backend:
            _inherited_backends.append(self._backend)
        self._backend = None
        self._opening = threading.Lock()
        self._changed = threading.Condition()
        self._calls: dict[Call, int] = {}  # With the thread of each.


_threads = _Threads()
_sessions: weakref.WeakSet[Session] = weakref.WeakSet()
_inherited_backends: list[Backend] = []


def _after_fork() -> None:
    global _threads
    _threads = _Threads()
    for session in _sessions:
        session._start_afresh()


os.register_at_fork(after_in_child=_after_fork)
