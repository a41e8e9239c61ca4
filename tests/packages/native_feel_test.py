"""What each package promises to its own language: its types, threads, cancellation, forks and exit."""

import json
import os
import shutil
import unittest
from pathlib import Path

from deploy_support import BUILD, ROOT, needs, run, serve
from installed import HERE, Home, install_with_pip, node_home, package, python_home

HASH = "639183aae1bf4c9a35884cb46b09cad9175f04efd7684e7262a0ac1c2f0b4e3f"
EXAMPLES = ROOT / "docs/examples"

server = ""


def setUpModule() -> None:
    global server
    server = unittest.enterModuleContext(serve("--self-test=false", "--log-level=error")).grpc


class PythonTest(unittest.TestCase):
    def run_case(self, name: str) -> None:
        self.assertEqual(python_home().run_script(HERE / "scripts/python_cases.py", name, server), "")

    def test_its_values_are_pythons_and_one_hash_takes_under_400_mib(self) -> None:
        self.run_case("values")

    def test_threads_share_it_and_ctrl_c_ends_a_long_call(self) -> None:
        self.run_case("threads_and_ctrl_c")

    def test_asyncio_runs_beside_it_and_cancels_it(self) -> None:
        self.run_case("with_asyncio")

    def test_it_survives_fork_and_multiprocessing(self) -> None:
        self.run_case("forks")
        self.run_case("forks_during_a_call")

    def test_a_program_may_exit_while_it_works(self) -> None:
        self.run_case("exits_at_work")

    def test_a_program_keeps_its_own_stubs_in_rxhash_v1(self) -> None:
        stubs = shutil.copytree(BUILD / "python/rxhash", python_home().folder / "rxhash")
        self.addCleanup(shutil.rmtree, stubs)
        self.run_case("own_stubs")

    def test_the_examples(self) -> None:
        self.assertEqual(python_home().run_script(EXAMPLES / "hash.py"), f"{HASH}\n")
        self.assertEqual(python_home().run_script(EXAMPLES / "verify_share.py", server), f"valid {HASH}\n")

    def test_the_engine_needs_no_other_package_in_any_version(self) -> None:
        """RXHASH_TEST_PYTHONS names further interpreters, with spaces between them."""
        for number, python in enumerate(["/usr/bin/python3", *os.environ.get("RXHASH_TEST_PYTHONS", "").split()]):
            home = install_with_pip(Home(f"bare-{number}"), package("wheel"), python, with_grpc=False)
            home.run_script(HERE / "scripts/python_cases.py", "values", "")
            with self.assertRaisesRegex(AssertionError, r"ImportError: .*rxhash\[client\]"):
                home.run(*home.interpreter, "-c", f"import rxhash; rxhash.Client({server!r})")

    @needs("mypy")
    def test_mypy_sees_its_types(self) -> None:
        home = python_home()
        (home.folder / "typed.py").write_text('import rxhash\nrxhash.Engine().hash(b"key", "text")\n')
        options = ("--python-executable", home.interpreter[0], "--cache-dir", BUILD / "mypy")
        self.assertIn('incompatible type "str"', run("mypy", *options, "typed.py", cwd=home.folder, status=1))


class NodeTest(unittest.TestCase):
    def run_case(self, name: str) -> None:
        """RXHASH_TEST_NODES names further versions of node, with spaces between them."""
        home = node_home()
        for node in ("node", *os.environ.get("RXHASH_TEST_NODES", "").split()):
            script = home.command(HERE / "scripts/node_cases.js")[-1]
            self.assertEqual(home.run(node, script, name, server, quiet=True), "done\n")

    def test_its_values_are_nodes_and_one_hash_takes_under_400_mib(self) -> None:
        self.run_case("values")

    def test_it_leaves_the_loop_and_libuv_free_and_heeds_a_signal(self) -> None:
        self.run_case("neverBlocksAndAborts")

    def test_it_survives_worker_threads(self) -> None:
        self.run_case("workerThreads")

    def test_it_survives_cluster_and_exit(self) -> None:
        self.run_case("clusterAndExit")

    def test_the_example(self) -> None:
        self.assertEqual(node_home().run_script(EXAMPLES / "verify_share.mjs"), f"valid {HASH}\n")
        self.assertEqual(node_home().run_script(EXAMPLES / "verify_share.mjs", server), f"valid {HASH}\n")

    def test_typescript_sees_its_types(self) -> None:
        home = node_home()
        tools = json.loads((ROOT / "package.json").read_text())["devDependencies"]
        wanted = (f"{name}@{tools[name]}" for name in ("typescript", "@types/node"))
        home.run("npm", "install", "--prefer-offline", "--no-audit", "--no-fund", *wanted)
        program = Path(shutil.copy(HERE / "scripts/typed.mts", home.folder))
        options = ("--noEmit", "--strict", "--skipLibCheck", "--module", "node16", "--target", "es2022")
        self.assertEqual(home.run("node_modules/.bin/tsc", *options, program.name), "")
