"""Usage: driver.py CLASS. Makes the calls that behaviour_test.py sends, one to a line, as driver.js does."""

import asyncio
import dataclasses
import inspect
import json
import sys
from collections.abc import Iterator
from typing import Any

import rxhash


@dataclasses.dataclass
class Endless:
    blob: bytes
    read_count: int = 0

    def __iter__(self) -> Iterator[bytes]:
        while True:
            self.read_count += 1
            yield self.blob


def decode(value: dict[str, Any]) -> object:
    match value:
        case {"$bytes": text}:
            return bytes.fromhex(text)
        case {"$big": text}:
            return int(text)
        case {"$endless": blob}:
            return Endless(blob)
        case {"$tls": files}:
            return rxhash.Tls(**files)
        case {"$proof": fields}:
            return rxhash.Block(**fields) if "block" in fields else rxhash.Share(**fields)
    return value


def encode(value: object) -> object:
    match value:
        case bytes():
            return value.hex()
        case rxhash.Error():
            return {"code": value.code, "message": value.message, "retryable": value.retryable}
        case TypeError():
            return {"code": "TypeError", "message": str(value)}
        case rxhash.Failure():
            try:
                return {"mistaken_for": value.valid}
            except rxhash.Error as error:
                return {"failure": error}
        case rxhash.Result():
            return dataclasses.asdict(value) | {"valid": value.valid}
        case rxhash.Match():
            return dataclasses.asdict(value)
    raise AssertionError(value)


async def answer(rx: object, request: dict[str, Any], reply: dict[str, Any]) -> None:
    result = getattr(rx, request["method"])(*request["arguments"], **request["options"])
    if inspect.isgenerator(result):
        for value in result:
            reply["values"].append(value)
            if len(reply["values"]) == request["take"]:
                break
        result.close()
    elif inspect.isasyncgen(result):
        async for value in result:
            reply["values"].append(value)
            if len(reply["values"]) == request["take"]:
                break
        await result.aclose()
    else:
        reply["values"].append(await result if inspect.isawaitable(result) else result)
    reply["read_count"] = sum(it.read_count for it in request["arguments"] if isinstance(it, Endless))


async def main() -> None:
    opened: dict[int, Any] = {}
    for line in sys.stdin:
        request = json.loads(line, object_hook=decode)
        reply: dict[str, Any] = {"values": []}
        try:
            if request["method"] == "open":
                rx = opened[request["object"]] = getattr(rxhash, sys.argv[1])(
                    *request["arguments"], **request["options"]
                )
                if hasattr(rx, "__aenter__"):
                    await rx.__aenter__()
            else:
                await answer(opened[request["object"]], request, reply)
        except (rxhash.Error, TypeError) as error:
            reply["error"] = error
        print(json.dumps(reply, default=encode), flush=True)


asyncio.run(main())
