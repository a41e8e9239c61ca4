"""Runs the shell examples of the user guides, and compares what they print with the text that follows them."""

import os
import re
import subprocess
import unittest
from pathlib import Path
from typing import ClassVar

from client_support import ENVIRONMENT
from deploy_support import BIN, ROOT, needs, scratch_folder, serve
from monero_node import WALLET, Monerod, monerod

HEIGHT = 3
PUBLIC_DATA = os.environ.get("RXHASH_TEST_DATA")


def check_examples(test: unittest.TestCase, guide: str, folder: Path, **variables: str) -> None:
    examples = re.findall(r"^```sh\n(.*?)^```\n(?:```text\n(.*?)^```)?", guide, re.MULTILINE | re.DOTALL)
    test.assertGreater(len(examples), 3)
    variables |= {"PATH": f"{BIN}:{ENVIRONMENT['PATH']}", "no_proxy": "127.0.0.1", "TMPDIR": str(scratch_folder(test))}
    # What an example has started ends with the shell, even if a later one fails.
    script = "trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT\n"
    command = ["bash", "-eo", "pipefail", "-c", script + "printf '\\0'\n".join(lines for lines, _ in examples)]
    result = subprocess.run(command, cwd=folder, env=ENVIRONMENT | variables, capture_output=True, text=True)
    test.assertEqual(result.returncode, 0, result.stdout + result.stderr)
    for (_, expected), output in zip(examples, result.stdout.split("\0"), strict=True):
        for line in expected.splitlines():
            test.assertRegex(output, "(?m)^" + ".*".join(map(re.escape, line.split("..."))) + "$")


class PoolGuideTest(unittest.TestCase):
    @needs("openssl")
    @unittest.skipUnless(PUBLIC_DATA, "RXHASH_TEST_DATA does not name the folder of public vectors")
    def test_the_day_ends_with_the_cheat(self) -> None:
        folder = scratch_folder(self)
        (folder / "p2pool_shares.tsv").symlink_to(Path(PUBLIC_DATA or "").resolve() / "p2pool_shares.tsv")
        small = {"BACKEND": "cpu", "MODE": "light", "SELF_TEST": "false", "METRICS_LISTEN": "127.0.0.1:0"}
        guide = (ROOT / "docs/guides/pool.md").read_text()
        check_examples(self, guide, folder, **{f"RXHASH_{name}": value for name, value in small.items()})


@needs("grpcurl")
@needs("jq")
@needs("monerod")
class GuidesTest(unittest.TestCase):
    server: ClassVar[str]
    http: ClassVar[str]
    node: ClassVar[Monerod]

    @classmethod
    def setUpClass(cls) -> None:
        addresses = cls.enterClassContext(serve("--self-test=false", "--http-listen=127.0.0.1:0"))
        cls.server, cls.http = addresses.grpc, addresses.http
        cls.node = cls.enterClassContext(monerod(difficulty=1))
        cls.node.call("generateblocks", {"wallet_address": WALLET, "amount_of_blocks": HEIGHT})

    def check_guide(self, name: str) -> None:
        guide = (ROOT / "docs" / name).read_text()
        guide = guide.replace("127.0.0.1:39094", self.server).replace("http://127.0.0.1:18081", self.node.url)
        guide = guide.replace("127.0.0.1:39093", self.http)
        guide = re.sub(r"\b3000000\b", str(HEIGHT), guide).replace("~/.bitmonero", str(self.node.folder))
        guide = guide.replace("rxhash verify-chain ", "rxhash verify-chain --fixed-difficulty 1 ")  # A private node.
        check_examples(self, guide, ROOT, RXHASH_SERVER=self.server)

    def test_http(self) -> None:
        self.check_guide("reference/api.md")

    def test_node(self) -> None:
        self.check_guide("guides/node.md")

    def test_auditor(self) -> None:
        self.check_guide("guides/audit.md")
