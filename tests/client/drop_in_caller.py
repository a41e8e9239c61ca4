"""A program that hashes each line of its input with our librandomx.so.0, as monerod or Miningcore would.

Usage: drop_in_caller.py light|fast|v2 KEY. It prints each hash, and its own peak memory in MiB. For the line
`reopen`, it first closes all but its standard descriptors and gives their numbers to sockets that must stay empty
and open. For the line `adopt`, it first becomes a subreaper, which adopts orphans as a container's process 1 does.
"""

import ctypes
import os
import select
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from randomx_library import OURS, V2, RandomX

PR_SET_CHILD_SUBREAPER = 36


def peak_mib() -> int:
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) >> 10


def main(kind: str, key: str) -> None:
    library = RandomX(OURS)
    cache = library.new_cache(key.encode())
    dataset = library.call("alloc_dataset", 0) if kind == "fast" else None
    if dataset:
        library.call("init_dataset", dataset, cache, 0, library.call("dataset_item_count"))
        library.call("release_cache", cache)

    def hash_on_new_vm(text: str) -> str:
        vm = library.new_vm(None if dataset else cache, dataset, V2 if kind == "v2" else 0)
        digest = library.hash(vm, text.encode())
        library.call("destroy_vm", vm)
        return digest.hex()

    sockets: list[socket.socket] = []
    with ThreadPoolExecutor(8) as threads:
        for line in sys.stdin:
            if line == "reopen\n":
                os.closerange(3, 100)
                sockets = [end for _ in range(10) for end in socket.socketpair()]
            if line == "adopt\n":
                assert ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1)) == 0
            hashes = list(threads.map(hash_on_new_vm, line.rstrip("\n").split("\t")))
            assert not select.select(sockets, [], [], 0)[0]
            print(*hashes, peak_mib(), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
