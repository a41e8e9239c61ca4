#!/usr/bin/env python3
"""Recomputes one key's stretch of an audit's proof digest, with the reference librandomx and no code of rxhash.

Give it the audit's JSON, a height in the stretch, and a monerod that needs no login. It exits with 0 if the digests
agree, and with 1 if they differ. On Debian it needs the packages librandomx0 and python3-pycryptodome.
"""

import argparse
import ctypes
import hashlib
import json
import sys
import urllib.request
from pathlib import Path
from typing import Any

from Cryptodome.Hash import keccak


def keccak256(data: bytes) -> bytes:
    return bytes(keccak.new(data=data, digest_bits=256).digest())


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def hashing_blob(block: bytes, transaction_ids: list[bytes]) -> bytes:
    """The header, the root of the transactions' tree, and their count. The miner's transaction comes first."""
    varint_ends = [index + 1 for index, byte in enumerate(block[:30]) if byte < 128]
    header = block[: varint_ends[2] + 32 + 4]  # Two versions and a timestamp; the previous id; the nonce.
    level = transaction_ids
    while len(level) > 1:
        unpaired = (1 << (len(level) - 1).bit_length()) - len(level)
        level = level[:unpaired] + [keccak256(level[i] + level[i + 1]) for i in range(unpaired, len(level), 2)]
    return header + level[0] + varint(len(transaction_ids))


def get_block(node: str, height: int) -> Any:  # noqa: ANN401
    call = json.dumps({"jsonrpc": "2.0", "id": "0", "method": "get_block", "params": {"height": height}})
    request = urllib.request.Request(f"{node}/json_rpc", call.encode(), {"Content-Type": "application/json"})
    with urllib.request.urlopen(request, timeout=210) as reply:
        answer = json.load(reply)
    if "error" in answer:
        raise ValueError(f"the node says of block {height}: {answer['error']}")
    return answer["result"]


class RandomX:
    """In light mode, which hashes a key's 2,048 blocks in under a minute."""

    def __init__(self, library: str, key: bytes) -> None:
        self.library = ctypes.CDLL(library)
        self.library.randomx_alloc_cache.restype = self.library.randomx_create_vm.restype = ctypes.c_void_p
        flags = self.library.randomx_get_flags()
        cache = ctypes.c_void_p(self.library.randomx_alloc_cache(flags))
        if not cache:
            raise MemoryError("there is no memory for a cache")
        self.library.randomx_init_cache(cache, key, ctypes.c_size_t(len(key)))
        self.machine = ctypes.c_void_p(self.library.randomx_create_vm(flags, cache, None))

    def hash(self, data: bytes) -> bytes:
        output = ctypes.create_string_buffer(32)
        self.library.randomx_calculate_hash(self.machine, data, ctypes.c_size_t(len(data)), output)
        return output.raw


def compare(report: Any, wanted: int, node: str, library: str) -> bool:  # noqa: ANN401
    # A stretch begins with the digest that the one before it ends with.
    before = {stretch["to"] + 1: stretch["digest"] for stretch in report.get("key_digests", [])}
    before[report.get("proof_digest_from")] = "00" * 32
    found = [s for s in report.get("key_digests", []) if s["from"] <= wanted <= s["to"] and s["from"] in before]
    if not found:
        raise ValueError(f"the report has no digest for height {wanted}")
    first, last, expected = found[0]["from"], found[0]["to"], found[0]["digest"]

    epoch, lag = report.get("epoch_blocks", 2048), report.get("epoch_lag", 64)
    seed_height, last_seed_height = (max(height - lag - 1, 0) // epoch * epoch for height in (first, last))
    if seed_height != last_seed_height:
        raise ValueError(f"heights {first} to {last} have several keys")
    randomx = RandomX(library, bytes.fromhex(get_block(node, seed_height)["block_header"]["hash"]))
    digest = bytes.fromhex(before[first])
    for height in range(first, last + 1):
        block = get_block(node, height)
        ids = [bytes.fromhex(text) for text in (block["miner_tx_hash"], *block.get("tx_hashes", []))]
        blob = hashing_blob(bytes.fromhex(block["blob"]), ids)
        if keccak256(varint(len(blob)) + blob).hex() != block["block_header"]["hash"]:
            raise ValueError(f"the node's block {height} does not have the id that it gives")
        digest = hashlib.blake2b(digest + randomx.hash(blob), digest_size=32).digest()
    print(f"heights {first} to {last}\nreported   {expected}\nrecomputed {digest.hex()}")
    return bool(digest.hex() == expected)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", type=Path, help="the output of rxhash verify-chain --json")
    parser.add_argument("height", type=int)
    parser.add_argument("--node", default="http://127.0.0.1:18081")
    parser.add_argument("--library", default="librandomx.so.0", help="the path of librandomx")
    options = parser.parse_args()
    try:
        report = json.loads(options.report.read_text().strip().rpartition("\n")[2])
        agree = compare(report, options.height, options.node.rstrip("/"), options.library)
    except (OSError, ValueError, KeyError, MemoryError) as error:
        parser.exit(2, f"{parser.prog}: {error}\n")
    print("they agree" if agree else "they DIFFER")
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
