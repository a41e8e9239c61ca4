"""Usage: python_cases.py CASE SERVER. Each case is a program of a user's, which fails by raising."""

import asyncio
import dataclasses
import multiprocessing
import os
import pickle
import resource
import signal
import sys
import threading
import warnings
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from unittest import TestCase

import rxhash

KEY, BLOB = b"test key 000", b"This is a test"
HASH = bytes.fromhex("639183aae1bf4c9a35884cb46b09cad9175f04efd7684e7262a0ac1c2f0b4e3f")
case_name, server = sys.argv[1:]
check = TestCase()
warnings.filterwarnings("ignore", "This process .* is multi-threaded")  # Of any fork, from Python 3.12 on.


def both() -> Iterator[rxhash.Engine | rxhash.Client]:
    yield rxhash.Engine(device="cpu")
    yield rxhash.Client(server)


def search_for_ever(rx: rxhash.Engine | rxhash.Client) -> None:
    list(rx.search(KEY, BLOB, difficulty=2**127, nonce_offset=0))


def values() -> None:
    with rxhash.Engine(device="cpu") as rx:
        check.assertEqual(list(rx.devices), ["cpu"])
        check.assertEqual(rx.hash(bytearray(KEY), memoryview(BLOB)), HASH)
        check.assertLess(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, 400 << 10)
        valid, invalid, failure = rx.verify_many(rxhash.Share(KEY, BLOB, difficulty=it) for it in (4, 5, 0))
        check.assertTrue(valid and not invalid and dataclasses.is_dataclass(valid))
        check.assertEqual((valid.error, invalid.error), (None, None))
        for question in (lambda: bool(failure), lambda: failure.valid, lambda: failure.verdict):
            check.assertRaises(rxhash.Error, question)
        check.assertEqual(str(pickle.loads(pickle.dumps(failure.error))), str(failure.error))

        def reused_buffer() -> Iterator[bytearray]:
            yield (buffer := bytearray(BLOB))
            buffer[0] = 0
            yield buffer

        check.assertEqual([digest == HASH for digest in rx.hash_many(KEY, reused_buffer())], [True, False])
    check.assertRaisesRegex(rxhash.Error, "closed", rx.hash, KEY, BLOB)
    check.assertNotIn("grpc", sys.modules)


def threads_and_ctrl_c() -> None:
    """The timer's thread can send the signal only if the search lets go of the GIL."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for rx in both():
        with ThreadPoolExecutor() as pool:
            check.assertEqual(list(pool.map(rx.hash, [KEY] * 4, [BLOB] * 4)), [HASH] * 4)
            with check.assertRaises(KeyboardInterrupt):
                threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
                search_for_ever(rx)
            check.assertEqual(rx.hash(KEY, BLOB), HASH)
            search = pool.submit(search_for_ever, rx)
            rx.hash(KEY, BLOB)
            rx.close()
            check.assertRaisesRegex(rxhash.Error, "closed", search.result)


async def _asyncio_with(rx: rxhash.AsyncEngine | rxhash.AsyncClient) -> None:
    async with rx:
        search = asyncio.ensure_future(anext(rx.search(KEY, BLOB, difficulty=2**127, nonce_offset=0)))
        check.assertEqual(await asyncio.gather(rx.hash(KEY, BLOB), rx.hash(KEY, BLOB)), [HASH] * 2)
        search.cancel()
        with check.assertRaises(asyncio.CancelledError):
            await search

        async def stalls() -> AsyncIterator[bytes]:
            yield BLOB
            await asyncio.Event().wait()

        async with aclosing(rx.hash_many(KEY, stalls())) as hashes:
            check.assertEqual(await anext(hashes), HASH)


def with_asyncio() -> None:
    asyncio.run(_asyncio_with(rxhash.AsyncEngine(device="cpu")))
    asyncio.run(_asyncio_with(rxhash.AsyncClient(server)))


def _in_forked_child(work: Callable[[], object]) -> None:
    if (child := os.fork()) == 0:
        work()
        sys.exit()  # Through the handlers of exit, as a pre-fork server's worker may.
    check.assertEqual(os.waitpid(child, 0)[1], 0)


def forks() -> None:
    for rx in both():
        check.assertEqual(list(rx.hash_many(KEY, [BLOB])), [HASH])
        _in_forked_child(lambda rx=rx: check.assertEqual(list(rx.hash_many(KEY, [BLOB])), [HASH]))  # type: ignore[misc]
        _in_forked_child(lambda: None)
        for method in ("fork", "spawn"):
            with multiprocessing.get_context(method).Pool(1) as pool:
                check.assertEqual(pool.apply(rx.hash, (KEY, BLOB)), HASH)
        check.assertEqual(rx.hash(KEY, BLOB), HASH)
        rx.close()


def forks_during_a_call() -> None:
    with rxhash.Client(server) as rx:
        matches = rx.search(KEY, BLOB, difficulty=1, nonce_offset=0, nonce_count=70)
        check.assertEqual(next(matches).nonce, 0)
        _in_forked_child(lambda: check.assertEqual(rx.hash(KEY, BLOB), HASH))
        check.assertEqual([match.nonce for match in matches], list(range(1, 70)))


def exits_at_work() -> None:
    global left_open
    left_open = [rx.search(KEY, BLOB, difficulty=1, nonce_offset=0) for rx in both()]
    check.assertEqual([next(search).nonce for search in left_open], [0, 0])


def own_stubs() -> None:
    """The test has put the stubs that protoc makes beside this program."""
    from rxhash.v1 import rxhash_pb2

    check.assertEqual(rxhash_pb2.HashRequest(key=KEY).key, KEY)
    check.assertEqual(rxhash.Client(server).hash(KEY, BLOB), HASH)


left_open: list[Iterator[rxhash.Match]] = []
if __name__ == "__main__":
    globals()[case_name]()
