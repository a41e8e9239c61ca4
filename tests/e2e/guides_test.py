"""Runs the shell examples of the user guides, and compares what they print with the text that follows them."""

import re
import subprocess
import unittest
from typing import ClassVar

from client_support import ENVIRONMENT
from deploy_support import BIN, ROOT, needs, scratch_folder, serve
from monero_node import WALLET, Monerod, monerod

HEIGHT = 3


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
        examples = re.findall(r"^```sh\n(.*?)^```\n(?:```text\n(.*?)^```)?", guide, re.MULTILINE | re.DOTALL)
        self.assertGreater(len(examples), 3)

        settings = {"RXHASH_SERVER": self.server, "PATH": f"{BIN}:{ENVIRONMENT['PATH']}", "no_proxy": "127.0.0.1"}
        settings["TMPDIR"] = str(scratch_folder(self))
        command = ["bash", "-eo", "pipefail", "-c", "printf '\\0'\n".join(script for script, _ in examples)]
        result = subprocess.run(command, cwd=ROOT, env=ENVIRONMENT | settings, capture_output=True, text=True)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        for (_, expected), output in zip(examples, result.stdout.split("\0"), strict=True):
            for line in expected.splitlines():
                self.assertRegex(output, "(?m)^" + ".*".join(map(re.escape, line.split("..."))) + "$")

    def test_pool(self) -> None:
        self.check_guide("guides/pool.md")

    def test_http(self) -> None:
        self.check_guide("reference/api.md")

    def test_node(self) -> None:
        self.check_guide("guides/node.md")

    def test_auditor(self) -> None:
        self.check_guide("guides/audit.md")
