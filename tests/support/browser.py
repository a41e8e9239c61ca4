"""Debian's Chromium, for the tests of pages. It is driven through its DevTools protocol, on a pipe.

with Browser() as browser:
    browser.emulate(phone=True, dark=True)
    browser.open(page.as_uri())
    assert browser.evaluate("document.title") == "Audit"
    browser.screenshot(Path("page.png"))
"""

import base64
import contextlib
import itertools
import json
import os
import select
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Self

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--remote-debugging-pipe",
]
PATIENCE_SECONDS = 120


class Browser:
    """A context manager with one tab. Starting it takes a second or two, so a class of tests should share one."""

    def __init__(self) -> None:
        self._profile = tempfile.TemporaryDirectory(prefix="rxhash-", ignore_cleanup_errors=True)
        flags = [*FLAGS, f"--user-data-dir={self._profile.name}", *(["--no-sandbox"] if os.geteuid() == 0 else [])]
        # Chromium reads commands from descriptor 3, and answers on 4.
        command = ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", *flags, "about:blank"]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, process_group=0)
        self._ids = itertools.count(1)
        self._unread = b""
        self._session: dict[str, str] = {}
        self._events: list[Any] = []

    def __enter__(self) -> Self:
        tab = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", targetId=tab["targetId"], flatten=True)
        for domain in ("Page", "Network", "Runtime", "Log"):
            self.call(f"{domain}.enable")
        self.emulate()
        return self

    def __exit__(self, *exception: object) -> None:
        with self._process, contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._profile.cleanup()

    def emulate(self, phone: bool = False, dark: bool = False, printer: bool = False, colour: bool = True) -> None:
        """Holds until the next call. Without options it is a desktop in light mode."""
        width, height = (360, 740) if phone else (1100, 800)
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=phone)
        scheme = {"name": "prefers-color-scheme", "value": "dark" if dark else "light"}
        self.call("Emulation.setEmulatedMedia", media="print" if printer else "screen", features=[scheme])
        self.call("Emulation.setEmulatedVisionDeficiency", type="none" if colour else "achromatopsia")

    def open(self, url: str) -> None:
        """Waits until the page has loaded."""
        self._events.clear()
        result = self.call("Page.navigate", url=url)
        if "errorText" in result:
            raise AssertionError(f"{url}: {result['errorText']}")
        while not self._events_of("Page.loadEventFired"):
            self._events.append(self._receive())

    def evaluate(self, expression: str) -> Any:  # noqa: ANN401
        """The value of a JavaScript expression or promise. It runs even in a page that forbids scripts."""
        result = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        if "exceptionDetails" in result:
            raise AssertionError(f"{expression}: {result['result'].get('description')}")
        return result["result"].get("value")

    def requested_urls(self) -> list[str]:
        """All that the page has asked for, itself included."""
        self.evaluate("0")  # The events so far arrive before the answer.
        return [event["request"]["url"] for event in self._events_of("Network.requestWillBeSent")]

    def errors(self) -> list[str]:
        """The page's uncaught exceptions, and the browser's complaints about it."""
        self.evaluate("0")
        logged = [event["entry"] for event in self._events_of("Log.entryAdded")]
        thrown = [str(event["exceptionDetails"]) for event in self._events_of("Runtime.exceptionThrown")]
        return thrown + [entry["text"] for entry in logged if entry["level"] == "error"]

    def screenshot(self, file: Path, height: int | None = None) -> None:
        """Saves the whole page as a PNG, or its first `height` pixels."""
        page = self.call("Page.getLayoutMetrics")["cssContentSize"]
        clip = page | {"height": height or page["height"], "scale": 1}
        picture = self.call("Page.captureScreenshot", clip=clip, captureBeyondViewport=True)
        file.write_bytes(base64.b64decode(picture["data"]))

    def pdf(self) -> bytes:
        """The page as it prints."""
        return base64.b64decode(self.call("Page.printToPDF")["data"])

    def call(self, method: str, **params: object) -> Any:  # noqa: ANN401
        """Any method of the protocol."""
        assert self._process.stdin
        request = {"id": next(self._ids), "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        self._process.stdin.flush()
        while (message := self._receive()).get("id") != request["id"]:
            self._events.append(message)
        if "error" in message:
            raise AssertionError(f"{method}: {message['error']}")
        return message["result"]

    def _events_of(self, method: str) -> list[Any]:
        return [event["params"] for event in self._events if event.get("method") == method]

    def _receive(self) -> Any:  # noqa: ANN401
        assert self._process.stdout
        pipe = self._process.stdout.fileno()
        while b"\0" not in self._unread:
            if not select.select([pipe], [], [], PATIENCE_SECONDS)[0] or not (chunk := os.read(pipe, 1 << 20)):
                raise AssertionError("Chromium has ended, or does not answer")
            self._unread += chunk
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)
