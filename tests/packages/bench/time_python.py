"""As binding_baseline.cc, through the Python package."""

import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import rxhash


def median_seconds(count: int, work: Callable[[], object]) -> float:
    times = []
    for _ in range(count):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


words: list[Any] = sys.argv[1:]
device, mode, call_count, batch_size = words[0], words[1], int(words[2]), int(words[3])
key = bytes(32)
blobs = [number.to_bytes(76, "little") for number in range(batch_size)]
with rxhash.Engine(device=device, mode=mode) as rx:
    rx.prepare_key(key, dataset=mode == "fast")
    print(
        median_seconds(
            call_count, lambda: rx.verify(key, blobs[0], difficulty=2**64, claimed_hash=key, algorithm="rx/2")
        )
    )
    print(median_seconds(call_count, lambda: rx.hash(key, blobs[0])))
    print(batch_size / median_seconds(3, lambda: list(rx.hash_many(key, blobs))))
