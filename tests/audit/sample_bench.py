#!/usr/bin/env python3
"""Times `rxhash verify-chain --server local --sample N` on a generated chain, on two cores, and measures its memory.

The chain has Monero's 2,048 blocks to a key, and difficulty 1 throughout. That spreads the draws over more keys than
mainnet's rising difficulty does. It takes about 1.4 KB of disk a block, and is kept for the next run.
"""

import argparse
import contextlib
import json
import os
import re
import subprocess
import time
from pathlib import Path


def peak_bytes(pid: int) -> dict[int, int]:
    """Of a process and of each of its children. Reserved huge pages are not part of the resident size."""
    peaks = {}
    with contextlib.suppress(OSError):
        sizes = re.findall(r"(?:VmHWM|HugetlbPages):\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())
        peaks[pid] = 1024 * sum(map(int, sizes))
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            peaks |= peak_bytes(int(child))
    return peaks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="the folder of rxhash, rxhashd and chain_bench")
    parser.add_argument("scratch", type=Path, help="a folder for the chain")
    parser.add_argument("--blocks", type=int, default=1_700_000)
    parser.add_argument("--samples", type=int, default=300)
    options = parser.parse_args()

    chain = options.scratch / f"chain-{options.blocks}"
    if not chain.exists():
        subprocess.run(
            [options.programs / "chain_bench", "make", f"--data_dir={chain}", f"--blocks={options.blocks}"],
            stdout=subprocess.DEVNULL,
            check=True,
        )
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    flags = f"--server=local --network=regtest --to={options.blocks} --sample={options.samples} --json"
    command = [str(options.programs / "rxhash"), "verify-chain", f"--data-dir={chain}", *flags.split()]
    peaks: dict[int, int] = {}
    start = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | {"RXHASH_BACKEND": "cpu"}) as audit:
        while audit.poll() is None:
            peaks |= {pid: max(size, peaks.get(pid, 0)) for pid, size in peak_bytes(audit.pid).items()}
            time.sleep(0.05)
        seconds = time.monotonic() - start
        report = json.loads(audit.communicate()[0])
    if report["result"] != "sampled" or len(peaks) < 2:
        raise SystemExit(f"the audit, or the measuring of its server, failed: {report}")
    print(f"blocks {report['to']}\nsamples {report['sample_size']}\nhashed {report['valid_proofs']}")
    print(f"seconds {seconds:.1f}\npeak_resident_mib {sum(peaks.values()) / 2**20:.0f}")


if __name__ == "__main__":
    main()
