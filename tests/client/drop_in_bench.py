"""Races our librandomx.so.0 against the system's, through the same calls.

Usage: drop_in_bench.py OUR_LIBRARY RXHASHD [THEIR_LIBRARY]

Both get their best flags and huge pages, and take turns. Each figure is the median of its rounds.
"""

import multiprocessing
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from randomx_library import LARGE_PAGES, RandomX

KEY = bytes(32)
THREADS = len(os.sched_getaffinity(0))
# Where no huge pages are reserved, this gives the system's library transparent ones, which ours asks for itself.
HUGE_MALLOC = "glibc.malloc.hugetlb=1"


def on_threads(count: int, work: Callable[[int], object]) -> None:
    with ThreadPoolExecutor(count) as threads:
        list(threads.map(work, range(count)))


class Side:
    def __init__(self, path: str) -> None:
        self.library = RandomX(path)
        self.cache = self.allocate("alloc_cache")
        self.dataset = self.allocate("alloc_dataset")
        self.library.call("init_cache", self.cache, KEY, len(KEY))
        self.light_vm = self.new_vm(self.cache, None)
        self.fast_vms = [self.new_vm(None, self.dataset) for _ in range(THREADS)]

    def allocate(self, name: str) -> int:
        flags = self.library.call("get_flags")
        return self.library.call(name, flags | LARGE_PAGES) or self.library.call(name, flags)

    def new_vm(self, cache: int | None, dataset: int | None) -> int:
        return self.library.new_vm(cache, dataset, LARGE_PAGES) or self.library.new_vm(cache, dataset)

    def hashes(self, vm: int, count: int) -> bytes:
        return b"".join(self.library.hash(vm, nonce.to_bytes(76, "little")) for nonce in range(count))

    def overlapped_hashes(self, vm: int, count: int) -> None:
        self.library.call("calculate_hash_first", vm, bytes(76), 76)
        for nonce in range(1, count):
            self.library.output("calculate_hash_next", vm, nonce.to_bytes(76, "little"), 76)
        self.library.output("calculate_hash_last", vm)

    def build_dataset(self) -> None:
        ends = [self.library.call("dataset_item_count") * i // THREADS for i in range(THREADS + 1)]
        on_threads(
            THREADS,
            lambda i: self.library.call("init_dataset", self.dataset, self.cache, ends[i], ends[i + 1] - ends[i]),
        )


def seconds(work: Callable[[Side], object], side: Side) -> float:
    start = time.perf_counter()
    work(side)
    return time.perf_counter() - start


def report(name: str, ours: float, theirs: float) -> None:
    print(f"{name:<44}{theirs * 1e3:>10.2f} ms{ours * 1e3:>10.2f} ms{theirs / ours:>8.2f}", flush=True)


def race(name: str, sides: list[Side], rounds: int, count: int, work: Callable[[Side], object]) -> float:
    times = [[seconds(work, side) / count for side in sides] for _ in range(rounds)]
    ours, theirs = (float(statistics.median(column)) for column in zip(*times, strict=True))
    report(name, ours, theirs)
    return theirs


def hash_through_server(path: str, address: str) -> tuple[float, bytes]:
    os.environ["RXHASH_DROP_IN_SERVER"] = address
    side = Side(path)
    sample = side.hashes(side.light_vm, 4)
    return statistics.median(seconds(lambda s: s.hashes(s.light_vm, 100), side) / 100 for _ in range(9)), sample


def main(our_path: str, rxhashd: str, their_path: str = "librandomx.so.0") -> None:
    theirs = Side(their_path)  # First: once ours is loaded, that name finds ours.
    sides = [Side(our_path), theirs]
    print(f"{'':<44}{'theirs':>13}{'ours':>13}{'ratio':>8}")
    light = race("A light hash", sides, 9, 10, lambda s: s.hashes(s.light_vm, 10))
    race(f"A dataset, on {THREADS} threads", sides, 3, 1, Side.build_dataset)
    race("A fast hash", sides, 15, 50, lambda s: s.hashes(s.fast_vms[0], 50))
    race("The same with hash_first and hash_next", sides, 15, 50, lambda s: s.overlapped_hashes(s.fast_vms[0], 50))
    race(
        f"That on each of {THREADS} threads",
        sides,
        9,
        100,
        lambda s: on_threads(THREADS, lambda i: s.overlapped_hashes(s.fast_vms[i], 100)),
    )
    sample = theirs.hashes(theirs.light_vm, 4)
    assert all(side.hashes(side.fast_vms[0], 4) == sample for side in sides), "the libraries disagree"

    flags = ["--listen=127.0.0.1:0", "--metrics-listen=127.0.0.1:0", "--backend=cpu", "--mode=fast"]
    command = [rxhashd, *flags, "--log-level=warning", f"--warm-key={KEY.hex()}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            addresses = dict(line.split() for line in iter(server.stdout.readline, "ready\n"))
            # The server is ready before its dataset is.
            client = [Path(rxhashd).with_name("rxhash"), "--server", addresses["grpc"], "--mode=fast", "--quiet"]
            subprocess.run([*client, "keys", "prepare", KEY.hex()], stdout=subprocess.DEVNULL, check=True)
            with multiprocessing.get_context("spawn").Pool(1) as process:
                taken, their_sample = process.apply(hash_through_server, (our_path, addresses["grpc"]))
        finally:
            server.terminate()
    assert their_sample == sample, "the server disagrees"
    report("A light hash, ours through a server", taken, light)


if __name__ == "__main__":
    if os.environ.get("GLIBC_TUNABLES") != HUGE_MALLOC:
        os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | {"GLIBC_TUNABLES": HUGE_MALLOC})
    os.environ.pop("RXHASH_DROP_IN_SERVER", None)
    main(*sys.argv[1:])
