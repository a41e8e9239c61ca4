"""Calls the installed packages' classes in other processes, so that one suite serves every language."""

import contextlib
import itertools
import json
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from installed import HERE, node_home, python_home


def _encode(value: object) -> object:
    """Bytes and BigInts in JSON. Names are Python's, and times are seconds."""
    match value:
        case bytes():
            return {"$bytes": value.hex()}
        case int() if abs(value) >= 2**53:
            return {"$big": str(value)}
        case list() | tuple():
            return [_encode(element) for element in value]
        case dict():
            return {name: _encode(element) for name, element in value.items()}
    return value


def proof(**fields: object) -> object:
    return {"$proof": fields}


class NotComputed(Exception):
    """What a call threw, and what it had given before that."""

    def __init__(self, reply: dict[str, Any]) -> None:
        super().__init__(f"{reply['error']['code']}: {reply['error']['message']}")
        self.retryable = reply["error"].get("retryable")
        self.values = reply["values"]


@dataclass
class Hasher:
    """An Engine or a Client. In what it gives, bytes are hex and results are dictionaries."""

    process: subprocess.Popen[str]
    number: int

    def send(self, method: str, *arguments: object, take: int | None = None, **options: object) -> dict[str, Any]:
        assert self.process.stdin and self.process.stdout
        request = {"object": self.number, "method": method, "arguments": arguments, "options": options, "take": take}
        print(json.dumps(_encode(request)), file=self.process.stdin, flush=True)
        reply: dict[str, Any] = json.loads(self.process.stdout.readline())
        if "error" in reply:
            raise NotComputed(reply)
        return reply

    def stream(self, method: str, *arguments: object, **options: Any) -> list[Any]:  # noqa: ANN401
        return list(self.send(method, *arguments, **options)["values"])

    def call(self, method: str, *arguments: object, **options: Any) -> Any:  # noqa: ANN401
        return self.stream(method, *arguments, **options)[0]


class Driver:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        self._process = process
        self._numbers = itertools.count()

    def open(self, *arguments: object, **options: Any) -> Hasher:  # noqa: ANN401
        hasher = Hasher(self._process, next(self._numbers))
        hasher.send("open", *arguments, **options)
        return hasher


@contextlib.contextmanager
def drive(language: str, class_name: str) -> Iterator[Driver]:
    """At the end the process must exit by itself, whatever is still open."""
    home, script = (python_home(), "driver.py") if language == "python" else (node_home(), "driver.js")
    command = home.command(HERE / "scripts" / script, class_name)
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, cwd=home.folder, env=home.environment, stdin=pipe, stdout=pipe, text=True
    ) as process:
        yield Driver(process)
    assert process.returncode == 0, f"{script} gave status {process.returncode}"
