"""The back end of Client: items as the messages of rxhash.proto."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from . import _answers
from ._backend import Call, Pace, pace_for
from ._items import Bound, Item, KeyRequest, NonceRange
from ._servers import ClientSettings, Message, Server, Servers, code_of
from ._values import Error, Match, Result

T = TypeVar("T")

_BULK = {"priority": "PRIORITY_BULK"}
_DEVICE_STATE_FAILED = 3


def _bound_fields(prefix: str, bound: Bound | None) -> dict[str, Any]:
    return {prefix + "difficulty": str(bound)} if isinstance(bound, int) else {prefix + "target": bound}


def _hash_fields(item: Item) -> dict[str, Any]:
    return {"algorithm": item.algorithm, "key": item.key, "block" if item.is_block else "input": item.data}


def _verify_fields(item: Item) -> dict[str, Any]:
    bounds = _bound_fields("", item.bound) | _bound_fields("block_", item.block_bound)
    return _hash_fields(item) | bounds | {"claimed_hash": item.claimed_hash}


def _item_error(answer: Message) -> Error:
    _answers.expect(not answer.hash and not getattr(answer, "verdict", 0), "it gives both an error and a result")
    reason = answer.error.DESCRIPTOR.fields_by_name["reason"].enum_type.values_by_number.get(answer.error.reason)
    code = code_of(reason.name.removeprefix("ERROR_REASON_")) if reason else "internal"
    return Error(code, answer.error.message, answer.error.retryable)


def _ask_once(call: Call, server: Server, method: str, fields: dict[str, Any], timeout: float | None) -> Message:
    responses = server.ask(call, method, fields, timeout)
    _answers.expect(len(responses) == 1, f"it gives {len(responses)} responses to one request")
    return responses[0]


class RemoteBackend:
    def __init__(self, settings: ClientSettings) -> None:
        self._servers = Servers(settings)
        self._pace: Pace | None = None

    def pace(self, call: Call) -> Pace:
        if self._pace:
            return self._pace
        outcomes = self._ask_each(call, "GetServerInfo", {}, quick=True)
        servers = [info for info in outcomes if not isinstance(info, Error)]
        if not servers:  # A token may lack the right to ask. Any other cause will show in the stream's own calls.
            return pace_for(0)
        devices = [it for info in servers for it in info.devices if it.state != _DEVICE_STATE_FAILED and not it.standby]
        self._pace = pace_for(
            sum(max(it.light.full_batch_size, it.fast.full_batch_size) * it.worker_count for it in devices),
            min(min([info.limits.max_item_count, *(it.max_hash_count for it in info.queues)]) for info in servers),
            min(info.limits.max_request_bytes for info in servers) // 2,
        )
        return self._pace

    def hash(self, call: Call, items: Sequence[Item], bulk: bool) -> list[bytes | Error]:
        return self._exchange(call, "Hash", items, bulk, _hash_fields, _answers.read_hash)

    def verify(self, call: Call, items: Sequence[Item], bulk: bool) -> list[Result | Error]:
        return self._exchange(call, "Verify", items, bulk, _verify_fields, _answers.read_verdict)

    def search(self, call: Call, part: NonceRange) -> list[Match]:
        nonces = {"nonce_offset": part.offset, "first_nonce": part.nonces.start, "nonce_count": len(part.nonces)}
        fields = _hash_fields(part.item) | _bound_fields("", part.item.bound) | nonces

        def attempt(server: Server, timeout: float | None) -> list[Match]:
            return _answers.read_matches(part, server.ask(call, "HashNonces", fields, timeout))

        return self._servers.on_any(call, attempt, bulk=True)

    def prepare_key(self, call: Call, request: KeyRequest) -> None:
        fields: dict[str, Any] = {"algorithm": request.algorithm, "key": request.key, "pin": request.pin}
        if request.pin_seconds:
            fields["pin_duration"] = {"seconds": request.pin_seconds}
        if request.dataset:
            fields["mode"] = "MODE_FAST"
        # Every server starts its build before any is waited for.
        self._tell_each(call, "PrepareKey", fields, quick=True)
        if request.wait:
            self._tell_each(call, "PrepareKey", fields | {"wait": True}, quick=False)

    def release_key(self, call: Call, request: KeyRequest) -> None:
        self._tell_each(call, "ReleaseKey", {"algorithm": request.algorithm, "key": request.key}, quick=True)

    def close(self) -> None:
        self._servers.close()

    def _ask_each(self, call: Call, method: str, fields: dict[str, Any], quick: bool) -> list[Message | Error]:
        return self._servers.on_each(call, lambda server, time: _ask_once(call, server, method, fields, time), quick)

    def _tell_each(self, call: Call, method: str, fields: dict[str, Any], quick: bool) -> None:
        for outcome in self._ask_each(call, method, fields, quick):
            if isinstance(outcome, Error):
                raise outcome

    def _exchange(
        self,
        call: Call,
        method: str,
        items: Sequence[Item],
        bulk: bool,
        fields_of: Callable[[Item], dict[str, Any]],
        read: Callable[[Item, Message], T],
    ) -> list[T | Error]:
        """Sends the items, and then again those whose errors are worth another try."""
        outcomes: dict[int, T | Error] = {}
        unsettled = list(range(len(items)))

        def attempt(server: Server, timeout: float | None) -> None:
            fields = {"items": [fields_of(items[index]) for index in unsettled], "routing": _BULK if bulk else None}
            answers = _ask_once(call, server, method, fields, timeout).results
            _answers.expect(len(answers) == len(unsettled), f"{len(unsettled)} items have {len(answers)} results")
            for index, answer in zip(unsettled, answers, strict=True):
                outcomes[index] = _item_error(answer) if answer.HasField("error") else read(items[index], answer)
            retries = {index: it for index in unsettled if isinstance(it := outcomes[index], Error) and it.retryable}
            unsettled[:] = retries
            if retries:
                raise retries[unsettled[0]]

        try:
            self._servers.on_any(call, attempt, bulk)
        except Error as error:
            if len(items) == 1 and error.code == "too_long":  # Too long for a request, so it has a batch to itself.
                return [error]
            if not unsettled or outcomes.get(unsettled[0]) is not error:
                raise
        return [outcomes[index] for index in range(len(items))]
