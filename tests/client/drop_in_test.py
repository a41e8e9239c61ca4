"""Our librandomx.so.0 computing in its caller's process, beside the system's."""

import ctypes
import ctypes.util
import os
import platform
import random
import signal
import subprocess
import sys
import textwrap
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor

from deploy_support import run, scratch_folder
from randomx_library import FULL_MEM, FUNCTIONS, HARD_AES, JIT, LARGE_PAGES, OURS, SECURE, V2, RandomX, build_guest

os.environ.pop("RXHASH_DROP_IN_SERVER", None)
# By its name, and first: once ours is loaded, that name finds ours.
REFERENCE = RandomX("librandomx.so.0")
LIBRARY = RandomX(OURS)
FULL = "RXHASH_TEST_FULL" in os.environ

# From RandomX's own tests.
KEY, OTHER_KEY = b"test key 000", b"test key 001"
INPUT = b"This is a test"
HASH = "639183aae1bf4c9a35884cb46b09cad9175f04efd7684e7262a0ac1c2f0b4e3f"
COMMITMENTS = {
    0: "d53ccf348b75291b7be76f0a7ac8208bbced734b912f6fca60539ab6f86be919",
    V2: "133be717399046b03ae82ce8ddd9d1ee4d3ea7fca03a50dec09b6848cbb98e18",
}
FIRST_CACHE_WORD = 0x191E0E1D23C02186


def run_program(source: str, **variables: str) -> subprocess.CompletedProcess[str]:
    """In a process of its own, which has not loaded the library."""
    prelude = f"import ctypes, os, resource; from randomx_library import *; KEY, INPUT = {KEY!r}, {INPUT!r}\n"
    command = [sys.executable, "-B", "-c", prelude + textwrap.dedent(source)]
    return subprocess.run(command, capture_output=True, text=True, check=False, cwd="/", env=os.environ | variables)


class Caller:
    """Makes seeded random calls that the interface allows, and notes all that it sees."""

    def __init__(self, library: RandomX, seed: int) -> None:
        self.library = library
        self.random = random.Random(seed)
        self.keys = [b"", KEY, self.random.randbytes(32), self.random.randbytes(75)]
        self.caches = [library.new_cache(key) for key in self.random.sample(self.keys, 2)]
        # Their items that no call has written are zero in both libraries, so a hash needs no whole dataset.
        self.datasets = [library.call("alloc_dataset", 0) for _ in range(2)]
        self.light_vms = [library.new_vm(cache) for cache in self.caches]
        self.fast_vm = library.new_vm(dataset=self.datasets[0])
        self.seen: list[tuple[str, bytes]] = []

    def run(self, count: int) -> list[tuple[str, bytes]]:
        weights = {self.hash: 12, self.pipeline: 3, self.fill: 5, self.new_vm: 4, self.swap_dataset: 2, self.rekey: 1}
        for step in self.random.choices(list(weights), list(weights.values()), k=count):
            with ThreadPoolExecutor(1) as new_thread:
                self.seen.append((step.__name__, new_thread.submit(step).result()))
        for name, objects in [
            ("release_cache", self.caches),
            ("release_dataset", self.datasets),
            ("destroy_vm", [*self.light_vms, self.fast_vm]),
        ]:
            for handle in objects:
                self.library.call(name, handle)
        return self.seen

    def some_input(self) -> bytes:
        return self.random.randbytes(self.random.choice([0, 1, 76, 127, 128, 129, 1000]))

    def some_vm(self) -> int:
        if self.random.random() < 0.5:
            return self.fast_vm
        vm = self.random.choice(self.light_vms)
        self.library.call("vm_set_cache", vm, self.random.choice(self.caches))
        return vm

    def hash(self) -> bytes:
        return self.library.hash(self.some_vm(), self.some_input())

    def pipeline(self) -> bytes:
        vm = self.some_vm()
        first, *rest = (self.some_input() for _ in range(self.random.randint(1, 3)))
        self.library.call("calculate_hash_first", vm, first, len(first))
        hashes = [self.library.output("calculate_hash_next", vm, data, len(data)) for data in rest]
        return b"".join(hashes) + self.library.output("calculate_hash_last", vm)

    def fill(self) -> bytes:
        dataset, count = self.random.choice(self.datasets), self.random.choice([1, 3, 17, 1025, 20_001])
        last = self.library.call("dataset_item_count") - count
        first = self.random.choice([0, last, self.random.randrange(last)])
        self.library.call("init_dataset", dataset, self.random.choice(self.caches), first, count)
        # With the items on either side, which must not change.
        start = max(first - 1, 0)
        return self.library.items(dataset, start, first - start + count + (first < last))

    def new_vm(self) -> bytes:
        self.library.call("destroy_vm", self.light_vms.pop(0))
        self.light_vms.append(
            self.library.new_vm(self.random.choice(self.caches), flags=self.random.choice([0, SECURE]))
        )
        return self.library.hash(self.light_vms[-1], self.some_input())

    def swap_dataset(self) -> bytes:
        self.library.call("vm_set_dataset", self.fast_vm, self.random.choice(self.datasets))
        return self.library.hash(self.fast_vm, self.some_input())

    def rekey(self) -> bytes:
        key = self.random.choice(self.keys)
        self.library.call("init_cache", self.random.choice(self.caches), key, len(key))
        return b""


class DropInTest(unittest.TestCase):
    cache: int

    @classmethod
    def setUpClass(cls) -> None:
        cls.cache = LIBRARY.new_cache(KEY)
        cls.addClassCleanup(LIBRARY.call, "release_cache", cls.cache)

    def new_vm(self, cache: int | None = None, dataset: int | None = None, flags: int = 0) -> int:
        vm = LIBRARY.new_vm(cache, dataset, flags)
        self.addCleanup(LIBRARY.call, "destroy_vm", vm)
        return vm

    def test_exports_the_whole_interface_and_nothing_else(self) -> None:
        exports = run("nm", "--dynamic", "--defined-only", "--just-symbols", OURS).split()
        self.assertCountEqual(exports, [f"randomx_{name}" for name in FUNCTIONS])
        self.assertNotRegex(run("ldd", OURS), "grpc|protobuf|libssl|libcrypto")

    def test_both_versions_give_the_published_commitments(self) -> None:
        for version, commitment in COMMITMENTS.items():
            digest = LIBRARY.hash(self.new_vm(self.cache, flags=version), INPUT)
            self.assertEqual(LIBRARY.output("calculate_commitment", INPUT, len(INPUT), digest).hex(), commitment)

    def test_no_other_flag_changes_a_hash(self) -> None:
        for flags in [0, JIT, HARD_AES, LARGE_PAGES | JIT | SECURE]:
            vm = LIBRARY.call("create_vm", flags, self.cache, None)
            self.assertEqual(LIBRARY.hash(vm, INPUT).hex(), HASH)
            LIBRARY.call("destroy_vm", vm)
        self.assertFalse(LIBRARY.call("create_vm", 0, None, None))
        self.assertFalse(LIBRARY.call("create_vm", FULL_MEM, self.cache, None))

    def test_random_calls_give_what_the_reference_gives(self) -> None:
        kinds: set[str] = set()
        for seed in range(20 if FULL else 1):
            ours, theirs = (Caller(library, seed).run(70) for library in (LIBRARY, REFERENCE))
            kinds.update(name for name, _ in ours)
            for step, (one, other) in enumerate(zip(ours, theirs, strict=True)):
                self.assertTrue(one == other, f"seed {seed}, step {step}: {one[0]}")
        self.assertEqual(len(kinds), 6)

    def test_a_cache_that_is_rekeyed_during_hashes_spoils_none(self) -> None:
        cache = LIBRARY.new_cache(OTHER_KEY)
        vm = self.new_vm(cache)
        expected = LIBRARY.hash(vm, INPUT)
        rekeyed = threading.Event()

        def hash_until_rekeyed() -> set[bytes]:
            hashes = set()
            while not rekeyed.is_set():
                hashes.add(LIBRARY.hash(vm, INPUT))
            return hashes

        with ThreadPoolExecutor(1) as thread:
            hashes = thread.submit(hash_until_rekeyed)
            LIBRARY.call("init_cache", cache, b"a third key", 11)
            rekeyed.set()
            self.assertEqual(hashes.result(), {expected})
        LIBRARY.call("init_cache", cache, KEY, len(KEY))
        self.assertEqual(LIBRARY.hash(vm, INPUT), expected)
        LIBRARY.call("vm_set_cache", vm, cache)
        LIBRARY.call("release_cache", cache)
        self.assertEqual(LIBRARY.hash(vm, INPUT).hex(), HASH)

    def test_the_shown_memory_of_a_cache_follows_its_key(self) -> None:
        cache = LIBRARY.call("alloc_cache", 0)
        first_word = ctypes.c_uint64.from_address(LIBRARY.call("get_cache_memory", cache))
        LIBRARY.call("init_cache", cache, KEY, len(KEY))
        self.assertEqual(first_word.value, FIRST_CACHE_WORD)
        LIBRARY.call("release_cache", cache)

    @unittest.skipUnless(FULL, "a whole dataset is built only with RXHASH_TEST_FULL")
    def test_a_whole_dataset_outlives_its_cache(self) -> None:
        cache, dataset = LIBRARY.new_cache(KEY), LIBRARY.call("alloc_dataset", 0)
        count = LIBRARY.call("dataset_item_count")
        with ThreadPoolExecutor() as threads:
            for first in range(0, count, 1_000_003):
                threads.submit(LIBRARY.call, "init_dataset", dataset, cache, first, min(1_000_003, count - first))
        LIBRARY.call("release_cache", cache)
        for version, commitment in COMMITMENTS.items():
            digest = LIBRARY.hash(self.new_vm(dataset=dataset, flags=version), INPUT)
            self.assertEqual(LIBRARY.output("calculate_commitment", INPUT, len(INPUT), digest).hex(), commitment)
        LIBRARY.call("release_dataset", dataset)

    def test_the_callers_rounding_mode_is_kept_and_ignored(self) -> None:
        libm = ctypes.CDLL(ctypes.util.find_library("m"))
        vm = self.new_vm(self.cache)
        for mode in range(4):
            mode <<= 22 if platform.machine() == "aarch64" else 10
            self.assertEqual(libm.fesetround(mode), 0)
            one, three = 1.0, 3.0
            thirds = (one / three, -one / three)
            digest = LIBRARY.hash(vm, INPUT)
            # x86-64 has two registers of modes, and fegetround reads the one that arithmetic does not use.
            after = (libm.fegetround(), (one / three, -one / three))
            libm.fesetround(0)
            self.assertEqual((digest.hex(), after), (HASH, (mode, thirds)))

    def test_both_sides_of_a_fork_can_use_one_machine(self) -> None:
        vm = self.new_vm(self.cache)
        expected = LIBRARY.hash(vm, b"the parent's")
        child = os.fork()
        if child == 0:
            os._exit(any(LIBRARY.hash(vm, INPUT).hex() != HASH for _ in range(10)))
        self.assertEqual({LIBRARY.hash(vm, b"the parent's") for _ in range(10)}, {expected})
        self.assertEqual(os.waitpid(child, 0)[1], 0)

    def test_a_program_may_cancel_a_thread_or_fork_in_the_middle_of_a_call(self) -> None:
        guest = build_guest(scratch_folder(self))
        for deed in ["cancel", "fork"]:
            with self.subTest(deed):
                self.assertEqual(run(guest, deed).split(), [HASH] * 2)

    def assert_prints_the_hash(self, count: int, source: str, **variables: str) -> None:
        result = run_program(source, **variables)
        self.assertEqual((result.returncode, result.stdout.split(), result.stderr), (0, [HASH] * count, ""))

    def test_a_program_may_have_no_descriptor_to_spare(self) -> None:
        source = """
            library = RandomX(OURS)
            resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))
            print(library.hash(library.new_vm(library.new_cache(KEY)), INPUT).hex())
        """
        self.assert_prints_the_hash(1, source)

    def test_a_program_may_close_every_descriptor_and_reuse_the_numbers(self) -> None:
        source = """
            library = RandomX(OURS)
            cache = library.new_cache(KEY)
            vm = library.new_vm(cache)
            os.closerange(3, 20)
            files = [os.memfd_create("the program's") for _ in range(3, 20)]
            if child := os.fork():
                assert os.waitpid(child, 0)[1] == 0
            print(library.hash(vm, INPUT).hex())
            library.call("destroy_vm", vm)
            library.call("release_cache", cache)
            assert all(os.fstat(file).st_size == 0 for file in files)
        """
        self.assert_prints_the_hash(2, source)

    def test_a_thread_may_hash_while_the_program_exits(self) -> None:
        source = """
            import threading

            def hash_on_a_thread(status=0, argument=None):
                thread = threading.Thread(target=lambda: print(library.hash(vm, INPUT).hex(), flush=True))
                thread.start()
                thread.join()

            # Registered before the library loads, so it runs after all its destructors.
            handler = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_void_p)(hash_on_a_thread)
            ctypes.CDLL(None).on_exit(handler, None)
            library = RandomX(OURS)
            vm = library.new_vm(library.new_cache(KEY))
            hash_on_a_thread()
            ctypes.CDLL(None).exit(0)
        """
        # Memory is overwritten as it is freed.
        self.assert_prints_the_hash(2, source, MALLOC_PERTURB_="165")

    def test_the_name_that_miningcore_loads_is_found_in_the_folder(self) -> None:
        source = "RandomX('librandomx.so'); print(open('/proc/self/maps').read())"
        self.assertIn(str(OURS.resolve()), run_program(source, LD_LIBRARY_PATH=str(OURS.parent)).stdout)

    def test_what_cannot_be_done_is_said(self) -> None:
        for program, status, message in [
            (
                "resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30)); exit(library.call('alloc_dataset', 0))",
                0,
                "cannot allocate 2080 MiB for a dataset",
            ),
            (
                "exit(library.new_vm(library.call('alloc_cache', 0), flags=256) != 0)",
                0,
                "a VM with the unknown flags 256",
            ),
            ("library.hash(library.new_vm(library.call('alloc_cache', 0)), b'')", -signal.SIGABRT, "not initialized"),
            ("library.call('init_dataset', None, None, 1 << 32, 1)", -signal.SIGABRT, "past the end of a dataset"),
        ]:
            with self.subTest(message):
                result = run_program(f"library = RandomX(OURS); {program}")
                self.assertEqual(result.returncode, status)
                self.assertIn(message, result.stderr)
