"""The page of verify-chain --report, in Chromium."""

import json
import shlex
import signal
from pathlib import Path
from typing import Any, ClassVar

from browser import Browser
from client_support import rxhash
from deploy_support import needs
from generated_chain import EPOCHS, TIP, ChainCase, proof_count

# Whether the page is light, and the lowest contrast of any text with it.
CONTRAST = """{
  const luminance = colour => colour.match(/[\\d.]+/g).slice(0, 3).map(value => ((value / 255 + .055) / 1.055) ** 2.4)
    .reduce((sum, value, i) => sum + value * [.2126, .7152, .0722][i], 0) + .05;
  const paper = luminance(getComputedStyle(document.body).backgroundColor);
  const inks = [...document.querySelectorAll("body *")]
    .map(element => luminance(getComputedStyle(element)[element.matches("text") ? "fill" : "color"]));
  [paper > .5, Math.min(...inks.map(ink => Math.max(ink / paper, paper / ink)))]
}"""

OUTSIDE_THE_SCREEN = """[...document.querySelectorAll("body *")].filter(element => {
  const box = element.getBoundingClientRect();
  return box.left < 0 || box.right > 360;
}).map(element => element.outerHTML.slice(0, 80))"""


@needs("chromium")
class PageTest(ChainCase):
    browser: ClassVar[Browser]

    @classmethod
    def setUpClass(cls) -> None:
        cls.browser = cls.enterClassContext(Browser())

    @property
    def page(self) -> Path:
        return self.folder / "report.html"

    def show(self) -> Any:  # noqa: ANN401
        """Opens the page, and gives the JSON in it."""
        self.browser.open(self.page.as_uri())
        self.assertEqual((self.browser.requested_urls(), self.browser.errors()), ([self.page.as_uri()], []))
        return json.loads(self.text("#json"))

    def text(self, selector: str) -> str:
        return str(self.browser.evaluate(f"document.querySelector({selector!r}).textContent"))

    def count(self, selector: str) -> int:
        return int(self.browser.evaluate(f"document.querySelectorAll({selector!r}).length"))

    def repeat(self, status: int = 0) -> Any:  # noqa: ANN401
        return rxhash(self.address, *shlex.split(self.text("#command"))[1:], "--json", status=status).objects[-1]

    def test_a_resumed_audits_page_has_it_all_and_its_command_repeats_it(self) -> None:
        self.audit("--to=1000", "--state", self.state)
        (report,) = self.audit("--state", self.state, "--report", self.page).objects
        changing = {"seconds": 0, "time": 0}
        self.assertEqual(self.show() | changing, report | changing)
        self.assertRegex(self.text("body > :first-child h1"), r"^Checked: blocks 1 to 2,500 of a private network .*\.$")
        self.assertIn(report["last_block_id"], self.text("#proved"))
        self.assertIn("state file, for what earlier runs checked up to height 1,000", self.text("#trusted"))
        self.assertIn(report["proof_digest"], self.text("#particulars"))
        self.assertIn(f"{int(report['proven_work']):,}", self.text("#work"))
        self.assertIn("Proved", self.text("#coverage"))
        self.assertEqual(self.count("#difficulty .curve"), -(-TIP // 16))
        self.assertGreater(self.count("#margin circle"), 30)
        self.make(TIP + 10)
        self.assertEqual(self.repeat()["proof_digest"], report["proof_digest"])

    def test_a_samples_page_says_what_follows_and_fits_every_medium(self) -> None:
        (report,) = self.audit("--sample=300", "--report", self.page).objects
        self.addCleanup(self.browser.emulate)
        for medium, is_light in (({}, True), ({"dark": True}, False), ({"dark": True, "printer": True}, True)):
            self.browser.emulate(phone=True, **medium)
            self.show()
            self.assertEqual(self.browser.evaluate(OUTSIDE_THE_SCREEN), [])
            paper_is_light, contrast = self.browser.evaluate(CONTRAST)
            self.assertEqual(paper_is_light, is_light)
            self.assertGreater(contrast, 4.5)
        self.assertRegex(self.text("header"), r"(?s)^Sampled: .*lacks 3% of its RandomX work")
        self.assertGreater(self.count("#coverage .mark"), 100)
        self.assertEqual(self.repeat()["proven_work"], report["proven_work"])

    def test_a_bad_or_failed_audit_has_a_page_too(self) -> None:
        self.falsify(700, 2000)
        self.audit("--keep-going", "--report", self.page, status=1)
        self.assertEqual(self.show()["bad_heights"], [700, 2000])
        self.assertEqual(self.text("h1"), "Bad: 2 blocks fail the audit, the first at height 700.")
        self.assertEqual((self.count("#bad li"), self.count("#coverage .flaw")), (2, 2))
        self.assertEqual(self.repeat(status=1)["bad_heights"], [700, 2000])

        node = ("--node", "http://me:secret@127.0.0.1:1", "--node-login", "me:secret")
        rxhash(self.address, "verify-chain", *node, "--report", self.page, status=2)
        self.assertEqual(self.show()["result"], "failed")
        self.assertRegex(self.text("h1"), "^Failed: the audit did not finish")
        self.assertNotIn("secret", self.page.read_text())

    def test_an_audit_that_is_stopped_or_killed_leaves_no_earlier_verdict(self) -> None:
        for number, cause in ((signal.SIGTERM, "stopped by SIGTERM"), (signal.SIGKILL, "or was killed")):
            self.audit("--to=9", "--report", self.page)
            process = self.start("--from=2499", "--follow", "--json", "--report", self.page)
            assert process.stdout
            process.stdout.readline()
            process.send_signal(number)
            process.communicate()
            self.assertEqual(self.show()["result"], "interrupted")
            self.assertIn(cause, self.text("header"))

    def test_a_sources_text_stays_text(self) -> None:
        name = "<img src=x onerror=alert(1)>&amp; '\" $(id) <!--"
        file = (self.folder / "raw").rename(self.folder / name)
        self.server.info.devices[0].model = "</pre></table><script>alert(1)</script>\x1b[31m"
        self.server.tamper = lambda response: setattr(response.results[0].execution, "device", "gpu0")
        rxhash(self.address, "verify-chain", "--export", file, *EPOCHS, "--to=9", "--report", self.page)
        self.assertEqual((self.show()["source"], self.count("img, script")), (f"export {file}", 0))
        self.assertIn(name, self.text("#particulars"))
        self.assertIn("<script>alert(1)</script>", self.text("#particulars"))
        self.assertEqual(self.repeat()["valid_proofs"], 9)

    def test_a_file_that_cannot_or_must_not_be_written_is_found_before_the_work(self) -> None:
        export = (self.folder / "raw").read_bytes()
        for file, cause in ((self.folder / "absent/report.html", "cannot write it"), (self.folder / "raw", ".html")):
            self.assertIn(cause, self.audit("--report", file, status=2).stderr)
        self.assertEqual((proof_count(self.server), (self.folder / "raw").read_bytes()), (0, export))
