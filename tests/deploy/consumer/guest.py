"""Usage: guest.py KEY BLOB DIFFICULTY. Verifies a block through librxhash.so.0, and watches the signals.

It exits while the engine is still open and at work, as a careless program would.
"""

import ctypes
import signal
import struct
import sys
import threading

ON_STACK_WITH_INFO = 0x08000004
FLAGS_OFFSET = 136  # In glibc's struct sigaction.
# rxhash_item's size, key, input and difficulty, and rxhash_result's size and verdict, as the first release has them.
ITEM, RESULT = struct.Struct("=Q 8x 4Q 16x 2Q 40x"), struct.Struct("=Q 4x i 136x")
libc = ctypes.CDLL(None)


def action_of(number: int) -> bytes:
    """The handler and its flags."""
    action = ctypes.create_string_buffer(256)
    libc.sigaction(number, None, action)
    return action.raw[:8] + action.raw[FLAGS_OFFSET : FLAGS_OFFSET + 4]


def signal_state() -> object:
    return [action_of(number) for number in signal.valid_signals()], signal.pthread_sigmask(signal.SIG_BLOCK, [])


def main(key: str, blob: str, difficulty: str) -> None:
    # Go and Java have handlers with these flags, which a library that probes the processor with signal() would lose.
    action = ctypes.create_string_buffer(bytes(FLAGS_OFFSET) + ON_STACK_WITH_INFO.to_bytes(4, "little"), 256)
    libc.sigaction(signal.SIGILL, action, None)
    before = signal_state()

    library, engine = ctypes.CDLL("librxhash.so.0"), ctypes.c_void_p()
    assert library.rxhash_open(None, ctypes.byref(engine), None) == 0
    buffers = [ctypes.create_string_buffer(data, len(data)) for data in map(bytes.fromhex, (key, blob))]
    spans = [number for buffer in buffers for number in (ctypes.addressof(buffer), len(buffer))]

    def verify(*difficulties: int) -> list[int]:
        items = b"".join(ITEM.pack(ITEM.size, *spans, it % 2**64, it >> 64) for it in difficulties)
        results = ctypes.create_string_buffer(RESULT.pack(RESULT.size, 0), RESULT.size * len(difficulties))
        assert library.rxhash_verify(engine, None, items, ctypes.c_size_t(len(difficulties)), results, None) == 0
        return [verdict for _, verdict in RESULT.iter_unpack(results.raw)]

    print(*verify(int(difficulty), int(difficulty) << 40))
    print("signals", "unchanged" if signal_state() == before else "changed")
    threading.Thread(target=verify, args=[1] * 200, daemon=True).start()
    verify(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
