"""A node that replays blocks, and lies or fails as a test tells it to."""

import json
import threading
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from monero_node import Json

BULK = "get_blocks.bin"


def _counted(count: int, content: bytes) -> bytes:
    return (count << 2 | 2).to_bytes(4, "little") + content


def _section(**entries: bytes) -> bytes:
    """In monerod's portable storage. Each value begins with its type."""
    return _counted(len(entries), b"".join(bytes([len(k)]) + k.encode() + value for k, value in entries.items()))


def _string(value: bytes) -> bytes:
    return b"\x0a" + _counted(len(value), value)


class StandInNode(ThreadingHTTPServer):
    """Serves `blocks`, which are answers of get_block. A context manager."""

    def __init__(self, blocks: list[Json]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.blocks = blocks
        self.header_limit = 1000
        self.bulk_limit = 7  # As if the blocks were full. At 0 the call is not offered.
        self.faults: dict[str, list[str | bytes]] = {}  # By method, how its next calls go wrong, or their replies.
        self.before_call: Callable[[str], None] = lambda method: None
        self.calls: list[str] = []
        self.refusal_count = 0  # monerod bans a caller at the fourth.
        self.connection_count = 0
        threading.Thread(target=self.serve_forever, args=(0.02,)).start()

    def __exit__(self, *exception: object) -> None:
        self.shutdown()
        self.server_close()

    def verify_request(self, request: object, client_address: object) -> bool:
        self.connection_count += 1
        return True

    def handle_error(self, request: object, client_address: object) -> None:
        """A client that has had enough hangs up."""

    def answer(self, method: str, params: Json) -> Json:
        blocks = self.blocks
        if method == "get_block_count":
            return {"result": {"count": len(blocks)}}
        if method == "get_block" and "height" in params:
            return {"result": blocks[params["height"]]}
        if method == "get_block":
            found = [block for block in blocks if block["block_header"]["hash"] == params["hash"]]
            return {"result": found[0]} if found else {"error": {"code": -5, "message": "Internal error"}}
        first, end = params["start_height"], params["end_height"] + 1
        if end > len(blocks):
            return {"error": {"code": -2, "message": "Invalid start/end heights."}}
        if end - first > self.header_limit:
            return {"error": {"code": -19, "message": "Too many block headers requested."}}
        return {"result": {"headers": [block["block_header"] for block in blocks[first:end]]}}

    def answer_in_bulk(self, request: bytes, status: bytes) -> bytes:
        start = request.partition(b"start_height\x05")[2][:8]
        first = int.from_bytes(start, "little")
        blocks = self.blocks[first : first + self.bulk_limit] if first else []
        if not blocks:
            self.refusal_count += 1
            status = b"Failed"
        entries = b"".join(_section(block=_string(bytes.fromhex(block["blob"]))) for block in blocks)
        array = b"\x8c" + _counted(len(blocks), entries)
        return request[:9] + _section(blocks=array, start_height=b"\x05" + start, status=_string(status))


class _Handler(BaseHTTPRequestHandler):
    server: StandInNode
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        node = self.server
        request = self.rfile.read(int(self.headers["Content-Length"]))
        call = {"method": BULK} if self.path == f"/{BULK}" else json.loads(request)
        method = call["method"]
        node.calls.append(method)
        node.before_call(method)
        fault = node.faults[method].pop() if node.faults.get(method) else ""
        if method == BULK and node.bulk_limit == 0:
            self.reply(404, b"")
        elif isinstance(fault, bytes):
            self.reply(200, fault)
        elif fault == "hang up":
            self.close_connection = True
        elif fault in ("drip headers", "drip body"):
            self.wfile.write(
                b"HTTP/1.1 200 OK\r\n" + (b"Content-Length: 9999\r\n\r\n" if fault == "drip body" else b"")
            )
            for _ in range(3000):
                self.wfile.write(b"a: b\r\n" if fault == "drip headers" else b" ")
                time.sleep(0.1)
        else:
            if method == BULK:
                body = node.answer_in_bulk(request, b"BUSY" if fault == "busy" else b"OK")
            else:
                answer = {"result": {"status": "BUSY"}} if fault == "busy" else node.answer(method, call["params"])
                body = json.dumps(answer).encode()
            self.reply(503 if fault == "503" else 200, body[: 12 if fault == "cut short" else None])

    def reply(self, status: int, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments: object, **keywords: object) -> None:
        pass
