"""The page /status in Chromium, against a real rxhashd that two clients have given work."""

import base64
import http.client
import json
import os
import shutil
import signal
import tempfile
import time
import unittest
from collections.abc import Callable
from pathlib import Path
from typing import Any

from browser import Browser
from deploy_support import BIN, BLOCK_BLOB, BLOCK_DIFFICULTY, BLOCK_KEY, Addresses, run, serve

TOKENS = {"pool-a": "the-secret-token-of-pool-a", "pool-b": "the-secret-token-of-pool-b"}
TOKEN_FILE = f"{TOKENS['pool-a']} name=pool-a\n{TOKENS['pool-b']} name=pool-b may=verify,info\n"
GOOD_SHARE = f"{BLOCK_KEY},{BLOCK_BLOB},{BLOCK_DIFFICULTY}\n"
BAD_SHARE = f"{BLOCK_KEY},{BLOCK_BLOB}00,{BLOCK_DIFFICULTY}\n"

# The parts that stick out of the window, or out of the box that they are in.
OVERFLOWING = """[document.documentElement, ...document.querySelectorAll("header, section, .notice")]
    .filter((part) => part.scrollWidth > part.clientWidth)
    .map((part) => part.innerText.slice(0, 30))"""
# The lowest contrast between a text and what is behind it, as WCAG defines it.
LEAST_CONTRAST = """(() => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d");
  const luminance = (colour) => {
    canvas.fillStyle = colour;
    canvas.fillRect(0, 0, 1, 1);
    const linear = (byte) => (byte <= 10 ? byte / 255 / 12.92 : ((byte / 255 + 0.055) / 1.055) ** 2.4);
    const [red, green, blue] = Array.from(canvas.getImageData(0, 0, 1, 1).data, linear);
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
  };
  const behind = (part) => {
    const colour = getComputedStyle(part).backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? behind(part.parentElement) : colour;
  };
  return Math.min(...[...document.querySelectorAll("body *")].filter((part) => part.innerText).map((part) => {
    const ratio = luminance(getComputedStyle(part).color) / luminance(behind(part));
    return Math.max(ratio, 1 / ratio);
  }));
})()"""


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.2)


@unittest.skipUnless(shutil.which("chromium"), "chromium is not installed")
class StatusPageTest(unittest.TestCase):
    browser: Browser
    server: Addresses
    folder: Path
    loaded_state: Any

    @classmethod
    def setUpClass(cls) -> None:
        # The folder's name is in the message of a failed reload.
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory(prefix="rxhash-<img src=x>")))
        (cls.folder / "tokens").write_text(TOKEN_FILE)
        cls.browser = cls.enterClassContext(Browser())
        cls.server = cls.enterClassContext(serve("--token-file", cls.folder / "tokens", "--cpu-threads=1"))
        cls.call("pool-a", "keys", "prepare", BLOCK_KEY, "--pin")
        cls.call("pool-a", "verify", "--file=-", stdin="key,input,difficulty\n" + GOOD_SHARE * 8)
        cls.call("pool-b", "verify", "--file=-", stdin="key,input,difficulty\n" + GOOD_SHARE + BAD_SHARE * 3, status=1)
        cls.call("pool-b", "hash", "--key", BLOCK_KEY, "--input", "00", status=2)
        wait_until(lambda: any(client["total"]["refusals"] for client in cls.state()["history"]["clients"]))
        cls.loaded_state = cls.state()

    @classmethod
    def call(cls, client: str, *arguments: str, stdin: str = "", status: int = 0) -> None:
        token = cls.folder / client
        token.write_text(TOKENS[client])
        run(BIN / "rxhash", "--server", cls.server.grpc, "--token-file", token, *arguments, stdin=stdin, status=status)

    @classmethod
    def request(cls, path: str, method: str = "GET") -> tuple[http.client.HTTPResponse, str]:
        connection = http.client.HTTPConnection(cls.server.metrics)
        try:
            connection.request(method, path)
            response = connection.getresponse()
            return response, response.read().decode()
        finally:
            connection.close()

    @classmethod
    def state(cls) -> Any:  # noqa: ANN401
        return json.loads(cls.request("/status/state.json")[1])

    def open(self, path: str = "/status", phone: bool = False, dark: bool = False) -> None:
        self.browser.emulate(phone=phone, dark=dark)
        self.browser.open(f"http://{self.server.metrics}{path}")
        wait_until(lambda: self.text("#state") == "serving")

    def text(self, selector: str) -> str:
        return str(self.browser.evaluate(f"document.querySelector({selector!r}).innerText"))

    def rows(self, selector: str) -> list[list[str]]:
        rows = f"[...document.querySelectorAll('{selector} tbody tr')]"
        return list(self.browser.evaluate(f"{rows}.map((row) => [...row.cells].map((cell) => cell.innerText.trim()))"))

    def reload_tokens(self, text: str) -> None:
        (self.folder / "tokens").write_text(text)
        os.kill(self.server.pid, signal.SIGHUP)
        wait_until(lambda: ("reload_failed" in self.text("#problems")) == (text != TOKEN_FILE))

    def show_instead(self, state: object) -> None:
        """From its next fetch on, the open page gets this state."""
        self.browser.evaluate(f"void (window.fetch = async () => new Response({json.dumps(json.dumps(state))}))")

    def test_it_shows_devices_keys_queues_and_clients(self) -> None:
        self.open()
        ((device, state, mode, _, busy, memory, hashes),) = self.rows("#devices")
        self.assertEqual((device.split()[0], state, mode), ("cpu", "active", "light"))
        self.assertGreaterEqual(int(hashes), 12)  # The self-test's count too.
        self.assertRegex(busy, r"^(100|\d\d?)% of 1 worker$")
        self.assertRegex(memory, r"^256 MiB of ")
        ((key, copies, hashes, _),) = self.rows("#keys")
        self.assertRegex(key, r"rx/0.* pinned$")
        self.assertEqual((copies, hashes), ("cpu light", "12"))
        self.assertEqual([row[0] for row in self.rows("#queues")], ["interactive", "bulk"])

        self.show_instead(self.loaded_state)  # On a slow machine the load may no longer be of the last minute.
        wait_until(lambda: self.rows("#clients")[1][4] == "1")
        clients = [(name, invalid, refused, items) for name, _, invalid, _, refused, items in self.rows("#clients")]
        self.assertEqual(clients, [("pool-a", "0% of 8", "0", "8"), ("pool-b", "75% of 4", "1", "4")])

    def test_the_plots_hold_what_happened_before_the_page_opened(self) -> None:
        self.open()
        for plot in ("#rate .area", "#verdicts .area.valid", "#verdicts .area.low_difficulty"):
            self.assertGreater(self.browser.evaluate(f"document.querySelector('{plot}').getBBox().height"), 0, plot)
        self.assertTrue(self.browser.evaluate("document.querySelector('#latency .line').getAttribute('d')"))
        self.assertIsNone(self.browser.evaluate("document.querySelector('#verdicts .area.hash_mismatch')"))
        self.assertNotRegex(self.browser.evaluate("document.body.innerHTML"), "NaN|undefined|Infinity")

    def test_the_pointer_picks_a_moment_of_a_plot(self) -> None:
        self.open()
        history = {"uptime": [0, 30, 60], "hashes": {"cpu": [1500, 20, 3]}, "verdicts": {}, "latency": {}}
        self.show_instead(self.loaded_state | {"history": self.loaded_state["history"] | history})
        wait_until(lambda: self.text("#rate .headline") == "3 H/s")
        self.browser.evaluate("document.querySelector('#rate').scrollIntoView()")
        box = self.browser.evaluate("document.querySelector('#rate svg').getBoundingClientRect().toJSON()")
        self.browser.call("Input.dispatchMouseEvent", type="mouseMoved", x=box["x"] + 50, y=box["y"] + 50)
        wait_until(lambda: self.text("#rate .headline") == "1,500 H/s\n1 min 0 s ago")
        self.browser.call("Input.dispatchMouseEvent", type="mouseMoved", x=0, y=0)

    def test_a_problem_comes_and_goes_and_its_text_stays_text(self) -> None:
        self.open()
        self.reload_tokens("a-secret-on-a-bad-line may=everything\n")
        self.assertIn("<img src=x>", self.text("#problems"))
        self.assertIn("SIGHUP", self.text("#problems"))
        self.assertNotIn("a-secret", json.dumps(self.state()))
        self.assertRegex(self.browser.evaluate("document.title"), r"^\d problem")
        self.reload_tokens(TOKEN_FILE)

    def test_it_says_when_it_has_lost_the_server_and_recovers(self) -> None:
        self.open()
        os.kill(self.server.pid, signal.SIGSTOP)
        try:
            wait_until(lambda: "does not answer" in self.text("#lost"))
            self.assertEqual(self.text("#state"), "lost")
            self.assertIn("its last answer, at", self.text("#lost"))
        finally:
            os.kill(self.server.pid, signal.SIGCONT)
        wait_until(lambda: self.text("#state") == "serving" and not self.text("#lost"))

    def test_a_troubled_gpu_server_fits_a_phone_and_reads_in_the_dark(self) -> None:
        state = troubled_gpu_server(self.loaded_state)
        self.open()
        self.show_instead(state)
        wait_until(lambda: len(self.rows("#devices")) == 9)
        self.assertEqual([row[1] for row in self.rows("#devices")[:3]], ["standby", "failed", "active"])
        self.assertIn("gpu1 fast 42%", self.text("#keys"))
        self.assertIn("And 999 keys", self.text("#keys"))
        brightness = {}
        for phone, dark in ((False, False), (False, True), (True, False), (True, True)):
            self.browser.emulate(phone=phone, dark=dark)
            self.assertEqual(self.browser.evaluate(OVERFLOWING), [], (phone, dark))
            self.assertGreaterEqual(self.browser.evaluate(LEAST_CONTRAST), 4.5, (phone, dark))
            red = "getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]"
            brightness[dark] = int(self.browser.evaluate(red))
        self.assertTrue(brightness[True] < 50 < 200 < brightness[False])

    def test_it_loads_nothing_from_elsewhere_and_breaks_no_rule(self) -> None:
        for path in ("/", "/status/"):
            self.open(path)
            self.assertEqual(self.browser.errors(), [])
            for url in self.browser.requested_urls():
                self.assertTrue(url.startswith(f"http://{self.server.metrics}/"), url)
        policy = self.request("/status")[0].headers["Content-Security-Policy"]
        self.assertIn("default-src 'none'", policy)
        self.assertLessEqual(
            {rule.split(maxsplit=1)[1] for rule in policy.split(";")}, {"'none'", "'self'", "'script'"}
        )
        with self.assertRaisesRegex(AssertionError, "TrustedHTML"):
            self.browser.evaluate("document.body.innerHTML = '<p>'")

    def test_it_is_read_only_and_holds_no_secret_or_callers_text(self) -> None:
        self.assertEqual(self.request("/status", "POST")[0].status, 405)
        for path in ("/status/state.d.ts", "/status/index.html", "/status/../status/main.mjs", "/statuses"):
            self.assertEqual(self.request(path)[0].status, 404, path)
        text = self.request("/status/state.json")[1]
        for secret in (*TOKENS.values(), BLOCK_KEY[:8], base64.b64encode(bytes.fromhex(BLOCK_KEY)).decode()[:8]):
            self.assertNotIn(secret, text)


def troubled_gpu_server(real: Any) -> Any:  # noqa: ANN401
    """The state of a real server, with what a machine without GPUs cannot give it, and the longest texts."""
    state = json.loads(json.dumps(real))
    info, history = state["info"], state["history"]
    (cpu,) = info["devices"]
    gpu = cpu | {"model": "NVIDIA H100 80GB HBM3", "best_mode": "MODE_FAST", "hash_count": 123_456_789_012}
    info["devices"] = [cpu | {"standby": True}, *(gpu | {"name": f"gpu{i}"} for i in range(8))]
    info["devices"][1] |= {"state": "DEVICE_STATE_FAILED", "mismatch_count": 1}
    history["hashes"] |= {f"gpu{i}": [12_345.6] * len(history["uptime"]) for i in range(1, 8)}
    info["problems"] = [
        {"code": "device_out", "message": "gpu0 is out of service: it gave a wrong hash", "advice": "Check it."},
        {"code": "reload_failed", "message": "cannot read " + "/a_long_path" * 12, "advice": "Mend it."},
    ]
    info["queues"][1]["hash_count"] = info["queues"][1]["max_hash_count"]
    copies = [{"device": f"gpu{i}", "mode": "fast", "state": "building", "progress": 0.42} for i in range(1, 8)]
    state["keys"] = {"count": 1000, "listed": [state["keys"]["listed"][0] | {"copies": copies}]}
    history["clients"][0]["name"] = "n" * 64
    return state
