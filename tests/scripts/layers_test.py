"""The check of includes against the architecture's table, on small trees with the real table."""

import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGE = "docs/internals/architecture.md"


class LayersTest(unittest.TestCase):
    def complaint(self, file: str, header: str) -> str:
        tree = Path(self.enterContext(tempfile.TemporaryDirectory()))
        for path in (tree / PAGE, tree / file):
            path.parent.mkdir(parents=True)
        shutil.copy(ROOT / PAGE, tree / PAGE)
        (tree / file).write_text(f'#include "{header}"\n')
        result = subprocess.run(
            [sys.executable, ROOT / "scripts/check_layers.py", tree], capture_output=True, text=True
        )
        self.assertEqual(result.returncode, 1 if result.stderr else 0)
        return result.stderr

    def test_a_folder_may_include_what_its_bases_may(self) -> None:
        self.assertEqual(self.complaint("server/pool/a.cc", "engine/randomx/cache.h"), "")
        self.assertEqual(self.complaint("engine/cpu/x86/a.cc", "engine/backend.h"), "")

    def test_an_include_against_the_layers_fails(self) -> None:
        for file, header in (
            ("engine/service/a.cc", "grpcpp/grpcpp.h"),
            ("engine/service/a.cc", "rxhash/v1/rxhash.pb.h"),
            ("engine/scheduler/queue/a.h", "engine/scheduler/engine.h"),
            ("server/http/a.cc", "server/grpc/call.h"),
            ("client/tables/a.cc", "CLI/CLI.hpp"),
        ):
            self.assertIn(f"may not include {header}", self.complaint(file, header))

    def test_a_new_folder_needs_a_row(self) -> None:
        self.assertIn("no row for server/stratum", self.complaint("server/stratum/a.cc", "vector"))
