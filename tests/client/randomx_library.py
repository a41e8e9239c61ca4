"""RandomX's C interface through ctypes, for any library that has it."""

import ctypes
import os
import subprocess
from ctypes import c_char_p, c_int, c_size_t, c_ulong, c_void_p
from pathlib import Path
from typing import Any

OURS = Path(os.environ.get("RXHASH_BUILD_DIR", "build"), "compat/librandomx.so.0")

LARGE_PAGES, HARD_AES, FULL_MEM, JIT, SECURE, V2 = 1, 2, 4, 8, 16, 128
ITEM_SIZE = 64

# Each function's result, then its parameters.
FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "get_flags": (c_int,),
    "alloc_cache": (c_void_p, c_int),
    "init_cache": (None, c_void_p, c_char_p, c_size_t),
    "get_cache_memory": (c_void_p, c_void_p),
    "release_cache": (None, c_void_p),
    "alloc_dataset": (c_void_p, c_int),
    "dataset_item_count": (c_ulong,),
    "init_dataset": (None, c_void_p, c_void_p, c_ulong, c_ulong),
    "get_dataset_memory": (c_void_p, c_void_p),
    "release_dataset": (None, c_void_p),
    "create_vm": (c_void_p, c_int, c_void_p, c_void_p),
    "vm_set_cache": (None, c_void_p, c_void_p),
    "vm_set_dataset": (None, c_void_p, c_void_p),
    "destroy_vm": (None, c_void_p),
    "calculate_hash": (None, c_void_p, c_char_p, c_size_t, c_void_p),
    "calculate_hash_first": (None, c_void_p, c_char_p, c_size_t),
    "calculate_hash_next": (None, c_void_p, c_char_p, c_size_t, c_void_p),
    "calculate_hash_last": (None, c_void_p, c_void_p),
    "calculate_commitment": (None, c_char_p, c_size_t, c_char_p, c_void_p),
}


def build_guest(folder: Path) -> Path:
    """Compiles drop_in_guest.c, and links it with our library."""
    source, library = Path(__file__).with_name("drop_in_guest.c"), OURS.absolute()
    flags = ["-Wall", "-Wextra", "-Werror", "-pthread", "-rdynamic", f"-Wl,-rpath,{library.parent}"]
    subprocess.run(["cc", *flags, str(source), str(library), "-o", str(folder / "guest")], check=True)
    return folder / "guest"


class RandomX:
    def __init__(self, path: object) -> None:
        self._library = ctypes.CDLL(str(path))

    def call(self, name: str, *arguments: object) -> int:
        function = self._library[f"randomx_{name}"]
        function.restype, *function.argtypes = FUNCTIONS[name]
        return function(*arguments) or 0

    def output(self, name: str, *arguments: object) -> bytes:
        """For a function whose last parameter takes 32 bytes."""
        result = ctypes.create_string_buffer(32)
        self.call(name, *arguments, result)
        return result.raw

    def hash(self, vm: int, data: bytes) -> bytes:
        return self.output("calculate_hash", vm, data, len(data))

    def new_cache(self, key: bytes) -> int:
        cache = self.call("alloc_cache", self.call("get_flags"))
        self.call("init_cache", cache, key, len(key))
        return cache

    def new_vm(self, cache: int | None = None, dataset: int | None = None, flags: int = 0) -> int:
        return self.call("create_vm", self.call("get_flags") | flags | (FULL_MEM if dataset else 0), cache, dataset)

    def items(self, dataset: int, first: int, count: int) -> bytes:
        return ctypes.string_at(self.call("get_dataset_memory", dataset) + first * ITEM_SIZE, count * ITEM_SIZE)
