"""gRPC's part of Client: the connections, which server gets a call, and when it is sent again."""

import functools
import itertools
import math
import random
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from . import _native
from ._addresses import Address
from ._backend import Call
from ._channels import Channel
from ._values import Error

try:
    import grpc
    from google.protobuf import descriptor_pb2, message_factory
except ImportError as error:
    raise ImportError("rxhash.Client needs grpcio and protobuf, which the extra rxhash[client] installs") from error

T = TypeVar("T")
Message = Any

# How long a server has for a single share at first, if there is another to ask. A new key is built within this.
_FIRST_PATIENCE_SECONDS = 5.0
_SILENCE_MEMORY_SECONDS = 30.0

_CHANNEL_OPTIONS = {
    "grpc.primary_user_agent": "rxhash",
    "grpc.lb_policy_name": "round_robin",  # Over the addresses of one name.
    "grpc.enable_http_proxy": 0,
    "grpc.use_local_subchannel_pool": 1,
    "grpc.max_receive_message_length": 256 << 20,
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 2000,
    # Pings find a server that has vanished without closing its connection.
    "grpc.keepalive_time_ms": 20_000,
    "grpc.http2.max_pings_without_data": 0,
}

# The server's reasons whose names are the package's codes too.
_SHARED_CODES = {
    *("unknown_algorithm", "malformed_block", "unsupported_block", "no_such_device", "mode_unavailable"),
    *("key_does_not_fit", "out_of_memory", "device_failed", "cancelled", "unauthenticated", "permission_denied"),
}
_RENAMED_CODES = {"queue_full": "busy", "shutting_down": "unavailable", "deadline_exceeded": "timed_out"}


@functools.cache
def _messages() -> dict[str, Any]:
    """In a pool of their own, so they suit any version of protobuf and never clash with a program's own stubs."""
    files = descriptor_pb2.FileDescriptorSet.FromString((_native.FOLDER / "rxhash.binpb").read_bytes())
    return dict(message_factory.GetMessages(list(files.file)))


def code_of(reason: str) -> str:
    """The package's code for an ErrorReason, given without its prefix."""
    name = reason.lower()
    if name in _SHARED_CODES:
        return name
    if name.startswith("too_") or name.endswith("_too_long"):
        return "too_long"
    if name.startswith("invalid_") or name in ("algorithm_mismatch", "malformed_request"):
        return "invalid_argument"
    return _RENAMED_CODES.get(name, "internal")


@dataclass
class ClientSettings:
    addresses: list[Address]
    pem: tuple[bytes | None, bytes | None, bytes | None] | None = field(repr=False)  # As Tls.read gives it.
    server_name: str | None
    token: str | None = field(repr=False)
    timeout: float | None
    retry_for: float


class Server:
    """The connection to one address."""

    def __init__(self, address: Address, settings: ClientSettings) -> None:
        self.address = address
        self.has_answered = False
        self.silent_at = -math.inf
        self._metadata = [("authorization", f"Bearer {settings.token}")] if settings.token else []
        name = settings.server_name or (f"[{address.host}]" if ":" in address.host else address.host)
        options = [*_CHANNEL_OPTIONS.items(), ("grpc.default_authority", name)]
        if settings.pem:
            credentials = grpc.ssl_channel_credentials(*settings.pem)
            self._channel = Channel(lambda: grpc.secure_channel(address.target, credentials, options))
        else:
            self._channel = Channel(lambda: grpc.insecure_channel(address.target, options))

    def ask(self, call: Call, method: str, fields: dict[str, Any], timeout: float | None) -> list[Message]:
        """The responses to one request. On the wire a method with one response is a stream of one."""
        request, response = (_messages()[f"rxhash.v1.{method}{part}"] for part in ("Request", "Response"))
        path = f"/rxhash.v1.RxHashService/{method}"
        while True:
            with self._channel.opened() as channel:
                close_count = self._channel.close_count
                send = channel.unary_stream(path, request.SerializeToString, response.FromString)
                stream = send(request(**fields), timeout=timeout, metadata=self._metadata)
            try:
                with call.stopped_by(stream.cancel):
                    responses = list(stream)
                self.has_answered = True
                return responses
            except grpc.RpcError as error:
                # If a fork has closed the channel under it, the request is sent again.
                if call.cancellation or close_count == self._channel.close_count:
                    raise call.cancellation or self._error_of(error) from None
            finally:
                stream.cancel()
                del channel, send, stream

    def close(self) -> None:
        self._channel.close()

    def _error_of(self, error: grpc.Call) -> Error:
        status, message = error.code().name, f"{self.address.text}: {error.details()}"
        if status == "DEADLINE_EXCEEDED":
            self.silent_at = time.monotonic()
            return Error("timed_out", message)
        if reason := dict(error.trailing_metadata() or ()).get("rxhash-reason"):
            self.has_answered = True
            return Error(code_of(reason), message, retryable=status == "UNAVAILABLE")
        # A proxy whose server dies in mid-answer resets the stream, which gRPC reports with one of the last three.
        if status in ("UNAVAILABLE", "INTERNAL", "CANCELLED", "UNKNOWN"):
            return Error("unavailable", message)
        return Error("too_long" if status == "RESOURCE_EXHAUSTED" else code_of(status), message)


# Makes one try on a server, within so many seconds.
Attempt = Callable[[Server, float | None], T]


class Servers:
    def __init__(self, settings: ClientSettings) -> None:
        self._settings = settings
        self._servers = [Server(address, settings) for address in settings.addresses]
        self._turns = itertools.count()

    def on_any(self, call: Call, attempt: Attempt[T], bulk: bool) -> T:
        """Tries the servers in turn, and pauses after each round, until one succeeds or the error is final."""
        now = time.monotonic()
        deadline = now + (self._settings.timeout or math.inf)
        give_up_at = math.inf
        patience = math.inf
        if len(self._servers) > 1 and not bulk:  # A frozen server must leave time for the others.
            patience = min(_FIRST_PATIENCE_SECONDS, (deadline - now) / len(self._servers))
        pause = 0.02
        while True:
            for server in self._in_turn():
                timeout = min(patience, deadline - time.monotonic())
                try:
                    return attempt(server, None if timeout == math.inf else timeout)
                except Error as error:
                    if not error.retryable or time.monotonic() >= deadline:
                        raise
                    failure = error
            # Servers that have never answered are not waited for: their addresses may be wrong.
            is_worth_waiting = failure.code == "timed_out" or any(server.has_answered for server in self._servers)
            give_up_at = min(give_up_at, deadline, time.monotonic() + self._settings.retry_for)
            if not is_worth_waiting or time.monotonic() + pause >= give_up_at:
                raise failure
            call.sleep(pause * random.uniform(0.5, 1))
            pause, patience = min(2 * pause, 1), 2 * patience

    def on_each(self, call: Call, attempt: Attempt[T], quick: bool) -> list[T | Error]:
        """Tries each server once, one after another. Without a timeout, a quick attempt still gets only 10 seconds."""
        timeout = self._settings.timeout or (10 if quick else None)
        outcomes: list[T | Error] = []
        for named in self._servers:
            try:
                addresses = named.address.each_server()
            except Error as error:
                outcomes.append(error)
                continue
            for address in addresses:
                server = named if address == named.address else Server(address, self._settings)
                try:
                    outcomes.append(attempt(server, timeout))
                except Error as error:
                    if call.cancellation:
                        raise
                    outcomes.append(error)
                finally:
                    if server is not named:
                        named.has_answered |= server.has_answered
                        server.close()
        return outcomes

    def close(self) -> None:
        for server in self._servers:
            server.close()

    def _in_turn(self) -> list[Server]:
        """Each round starts one server further on. A server that has lately been silent comes last."""
        first, since = next(self._turns) % len(self._servers), time.monotonic() - _SILENCE_MEMORY_SECONDS
        return sorted(self._servers[first:] + self._servers[:first], key=lambda server: server.silent_at > since)
