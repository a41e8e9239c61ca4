"""A server with rxhashd's API whose hash is Blake2b, so that it is quick, and which fails as a test tells it to."""

import hashlib
import itertools
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Self
from urllib.parse import quote

import grpc
from google.protobuf.message import Message
from rxhash.v1 import rxhash_pb2 as api
from rxhash.v1 import rxhash_pb2_grpc

_starts = itertools.count(1)


def fake_hash(key: bytes, data: bytes, algorithm: str = "") -> bytes:
    return hashlib.blake2b(repr((algorithm or "rx/0", key, data)).encode(), digest_size=32).digest()


def reached(value: bytes) -> int:
    return min((2**256 - 1) // max(int.from_bytes(value, "little"), 1), 2**128 - 1)


def largest_value(difficulty: str, target: bytes) -> int | None:
    """The largest proof that passes, if there is a bound."""
    if difficulty:
        return (2**256 - 1) // int(difficulty, 0)
    return int.from_bytes(target, "big") if target else None


def commitment_to(data: bytes, digest: bytes) -> bytes:
    return hashlib.blake2b(data + digest, digest_size=32).digest()


def refuse(context: grpc.ServicerContext, code: grpc.StatusCode, reason: str) -> None:
    context.set_trailing_metadata([("rxhash-reason", reason)])
    context.abort(code, f"refused: {reason}")


class StandInServer:
    """A context manager. It has one GPU, and makes a proof's hash small enough to be valid, except under rx/2.

    Its answers fit their requests, unless `tamper` changes them.
    """

    def __init__(
        self, full_batch_size: int = 16, queue_hashes: int = 1 << 20, request_bytes: int = 1 << 20, socket: str = ""
    ) -> None:
        mode = api.DeviceMode(available=True, full_batch_size=full_batch_size, hashes_per_second=1)
        self.info = api.GetServerInfoResponse(
            limits=api.Limits(max_item_count=65536, max_request_bytes=request_bytes),
            devices=[api.Device(name="gpu0", kind=api.DEVICE_KIND_GPU, worker_count=1, light=mode, fast=mode)],
            queues=[api.Queue(priority=api.PRIORITY_BULK, max_hash_count=queue_hashes, max_size_bytes=1 << 28)],
            start_time={"seconds": next(_starts)},
        )
        self.ready = True
        self.requests: list[Message] = []
        self.before_batch: Callable[[Message, grpc.ServicerContext], None] = lambda request, context: None
        self.before_info: Callable[[grpc.ServicerContext], None] = lambda context: None
        self.item_error: Callable[[Message], api.Error | None] = lambda item: None
        self.before_nonce: Callable[[int, grpc.ServicerContext], None] = lambda nonce, context: None
        self.tamper: Callable[[Message], object] = lambda response: None
        self._server = grpc.server(ThreadPoolExecutor(128), options=[("grpc.so_reuseport", 0)])
        port = self._server.add_insecure_port(f"unix:{quote(socket)}" if socket else "127.0.0.1:0")
        self.address = f"unix:{socket}" if socket else f"127.0.0.1:{port}"

    def __enter__(self) -> Self:
        rxhash_pb2_grpc.add_RxHashServiceServicer_to_server(self, self._server)
        watch = {"Watch": grpc.unary_stream_rpc_method_handler(self._watch_health)}
        self._server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("grpc.health.v1.Health", watch)])
        self._server.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._server.stop(None).wait()

    def _watch_health(self, request: bytes, context: grpc.ServicerContext) -> Iterator[bytes]:
        ended = threading.Event()
        if context.add_callback(ended.set):
            yield b"\x08\x01" if self.ready else b"\x08\x02"
            ended.wait()

    def GetServerInfo(
        self, request: api.GetServerInfoRequest, context: grpc.ServicerContext
    ) -> api.GetServerInfoResponse:
        self.before_info(context)
        return self.info

    def PrepareKey(self, request: api.PrepareKeyRequest, context: grpc.ServicerContext) -> api.PrepareKeyResponse:
        return api.PrepareKeyResponse()

    def ListKeys(self, request: api.ListKeysRequest, context: grpc.ServicerContext) -> api.ListKeysResponse:
        return api.ListKeysResponse()

    def _answer(self, request: Message, context: grpc.ServicerContext, response: Message) -> Message:
        self.before_batch(request, context)
        self.requests.append(request)
        for item in request.items:
            key = item.key if item.HasField("key") else request.key
            if error := self.item_error(item):
                response.results.add(error=error)
                continue
            result = response.results.add(hash=fake_hash(key, item.input, item.algorithm or request.algorithm))
            if isinstance(request, api.VerifyRequest):
                self._judge(request, item, result)
            elif request.include_commitments:
                result.commitment = commitment_to(item.input, result.hash)
        self.tamper(response)
        return response

    def _hash_of_proof(self, data: bytes, digest: bytes, limit: int) -> bytes:
        """The hash that a proof gets in place of `digest`. A test overrides this to make some proofs miss `limit`."""
        return (int.from_bytes(digest, "little") % (limit + 1)).to_bytes(32, "little")

    def _judge(self, request: api.VerifyRequest, item: api.VerifyItem, result: api.VerifyResult) -> None:
        own = item if item.difficulty or item.target else request
        limit = largest_value(own.difficulty, own.target) or 0
        if (item.algorithm or request.algorithm) == "rx/2":
            proof = result.commitment = commitment_to(item.input, result.hash)
        else:
            proof = result.hash = self._hash_of_proof(item.input, result.hash, limit)
        value = int.from_bytes(proof, "little")
        result.reached_difficulty = str(reached(proof))
        result.verdict = api.VERDICT_VALID if value <= limit else api.VERDICT_LOW_DIFFICULTY
        if item.claimed_hash not in (b"", result.hash):
            result.verdict = api.VERDICT_HASH_MISMATCH
        own = item if item.block_difficulty or item.block_target else request
        block_limit = largest_value(own.block_difficulty, own.block_target)
        result.meets_block_difficulty = result.verdict == api.VERDICT_VALID and value <= (block_limit or -1)

    def Hash(self, request: api.HashRequest, context: grpc.ServicerContext) -> api.HashResponse:
        return self._answer(request, context, api.HashResponse())

    def Verify(self, request: api.VerifyRequest, context: grpc.ServicerContext) -> api.VerifyResponse:
        return self._answer(request, context, api.VerifyResponse())

    def HashNonces(
        self, request: api.HashNoncesRequest, context: grpc.ServicerContext
    ) -> Iterator[api.HashNoncesResponse]:
        self.requests.append(request)
        for nonce in range(request.first_nonce, request.first_nonce + request.nonce_count):
            self.before_nonce(nonce, context)
            result = api.NonceResult(nonce=nonce, hash=fake_hash(request.key, nonce.to_bytes(4, "little")))
            response = api.HashNoncesResponse(results=[result], next_nonce=nonce + 1)
            self.tamper(response)
            yield response

    def _unimplemented(self, request: Message, context: grpc.ServicerContext) -> None:
        context.abort(grpc.StatusCode.UNIMPLEMENTED, "the stand-in lacks this method")

    VerifyStream = ReleaseKey = _unimplemented
