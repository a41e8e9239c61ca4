"""Times the installed Python and npm packages beside the C library, each in a process of its own.

    scripts/test -N && PYTHONPATH=tests/deploy /usr/bin/python3 -B tests/packages/bindings_bench.py

An empty call verifies a false claim of rx/2, which the library rejects without RandomX. So its time is the call's own.
"""

import argparse
import time

from deploy_support import BIN, ROOT, run
from installed import HERE, node_home, python_home


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", choices=("cpu", "gpu"), default="cpu")
    parser.add_argument("--mode", choices=("light", "fast"), default="fast")
    parser.add_argument("--calls", default="1001", help="single calls, of which the median counts")
    parser.add_argument("--batch", default="4096", help="hashes in each of three batches; for a GPU, give 500000")
    options = parser.parse_args()
    arguments = (options.device, options.mode, options.calls, options.batch)

    outputs = {
        "C": run(BIN / "binding_baseline", *arguments),
        "Python": python_home().run_script(HERE / "bench/time_python.py", *arguments),
        "Node.js": node_home().run_script(HERE / "bench/time_node.mjs", *arguments),
    }
    c_empty, c_single, c_rate = map(float, outputs["C"].split())
    print(f"{'':8}{'empty call, ms':>22}{'one hash, ms':>22}{'batch, hashes a second':>26}")
    for name, output in outputs.items():
        empty, single, rate = map(float, output.split())
        calls = "".join(f"{1e3 * it:13.3f} ({1e3 * (it - c):+.3f})" for it, c in ((empty, c_empty), (single, c_single)))
        print(f"{name:8}{calls}{rate:17.1f} ({rate / c_rate:6.1%})")

    for name, home, example in (("Python", python_home(), "hash.py"), ("Node.js", node_home(), "verify_share.mjs")):
        start = time.perf_counter()
        home.run_script(ROOT / "docs/examples" / example)
        print(f"{name}: a script that opens an engine and hashes once takes {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    main()
