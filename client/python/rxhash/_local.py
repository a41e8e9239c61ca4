"""The back end of Engine: librxhash, in this process."""

import ctypes
import logging
import math
import os
from collections.abc import Sequence
from ctypes import byref, c_size_t, c_void_p, sizeof
from dataclasses import dataclass

from . import _native
from ._backend import Call, Pace, pace_for
from ._items import Bound, Item, KeyRequest, NonceRange
from ._values import Error, Match, Result, Verdict

_VERDICTS: dict[int, Verdict] = {1: "valid", 2: "low_difficulty", 3: "hash_mismatch"}
_ENDS_OF_A_CALL = ("cancelled", "closed", "timed_out")

_logger = logging.getLogger("rxhash")


@_native.LogFunction  # type: ignore[untyped-decorator]
def _log(context: int | None, level: int, line: bytes) -> None:
    _logger.log(logging.WARNING if level == _native.LOG_WARNING else logging.ERROR, "rxhash: %s", line.decode())


@dataclass
class EngineSettings:
    device: int
    mode: int
    threads: int
    gpus: str | None
    memory_bytes: int
    gpu_memory_bytes: int
    algorithm_files: list[str]
    timeout: float | None
    most_devices: int = 0  # That an engine has had, here or in the process that these settings came from.


def _bound_fields(bound: Bound | None) -> tuple[int, int, bytes | None]:
    return (bound & 0xFFFF_FFFF_FFFF_FFFF, bound >> 64, None) if isinstance(bound, int) else (0, 0, bound)


def _c_items(items: Sequence[Item]) -> ctypes.Array[_native.Item]:
    size = sizeof(_native.Item)
    array = (_native.Item * len(items))()
    for index, (algorithm, key, data, is_block, bound, block_bound, claim) in enumerate(items):
        proof = (None, 0, data, len(data)) if is_block else (data, len(data), None, 0)
        bounds = (*_bound_fields(bound), *_bound_fields(block_bound))
        array[index] = _native.Item(size, algorithm.encode() or None, key, len(key), *proof, *bounds, claim)
    return array


def _c_key(request: KeyRequest, flags: int = 0) -> _native.Key:
    algorithm = request.algorithm.encode() or None
    return _native.Key(sizeof(_native.Key), algorithm, request.key, len(request.key), flags, request.pin_seconds)


def _result_of(item: Item, raw: _native.Result) -> Result:
    return Result(
        verdict=_VERDICTS[raw.verdict],
        hash=raw.hash if raw.has_hash else None,
        commitment=raw.commitment if raw.has_hash else None,
        reached_difficulty=int.from_bytes(raw.reached_difficulty, "little") if raw.has_hash else None,
        meets_block_difficulty=raw.meets_block_difficulty,
        block_id=raw.block_id if item.is_block else None,
        height=raw.block_height if item.is_block else None,
    )


class LocalBackend:
    def __init__(self, settings: EngineSettings) -> None:
        for path in settings.algorithm_files:
            try:
                _native.call("rxhash_load_algorithm_file", os.fsencode(path), None)
            except Error as error:
                raise Error(error.code, f"{path}: {error.message}") from None
        options = _native.Options(
            size=sizeof(_native.Options),
            device=settings.device,
            mode=settings.mode,
            flags=_native.NO_CPU_SELF_TEST,
            cpu_threads=settings.threads,
            gpus=None if settings.gpus is None else settings.gpus.encode(),
            host_memory_bytes=settings.memory_bytes,
            gpu_memory_bytes=settings.gpu_memory_bytes,
            log=_log,
            log_level=_native.LOG_WARNING,
        )
        self._timeout_ms = min(math.ceil(1000 * (settings.timeout or 0)), 0xFFFF_FFFF)
        self._engine = c_void_p()
        _native.call("rxhash_open", byref(options), byref(self._engine))

        info = _native.EngineInfo(sizeof(_native.EngineInfo))
        _native.call("rxhash_get_engine_info", self._engine, byref(info))
        self._device_count = info.device_count
        if info.device_count < settings.most_devices:
            _logger.warning("rxhash: this process lacks a GPU that its parent has: %s", info.device_reason.decode())
        settings.most_devices = max(settings.most_devices, info.device_count)

    def devices(self) -> list[_native.DeviceInfo]:
        """Those that are in service."""
        devices = [_native.DeviceInfo(sizeof(_native.DeviceInfo)) for _ in range(self._device_count)]
        for index, device in enumerate(devices):
            _native.call("rxhash_get_device_info", self._engine, c_size_t(index), byref(device))
        return [device for device in devices if device.in_service]

    def pace(self, call: Call) -> Pace:
        return pace_for(sum(device.full_batch_size for device in self.devices() if not device.checks_only))

    def hash(self, call: Call, items: Sequence[Item], bulk: bool) -> list[bytes | Error]:
        # Nothing rechecks a bare hash, and a pool may ban a miner on one. So, as on a server, the CPU computes it.
        outcomes = self._run_batch(call, "rxhash_hash", items, bulk, device="any" if bulk else "cpu")
        return [raw if isinstance(raw, Error) else raw.hash for raw in outcomes]

    def verify(self, call: Call, items: Sequence[Item], bulk: bool) -> list[Result | Error]:
        outcomes = zip(items, self._run_batch(call, "rxhash_verify", items, bulk), strict=True)
        return [raw if isinstance(raw, Error) else _result_of(item, raw) for item, raw in outcomes]

    def search(self, call: Call, part: NonceRange) -> list[Match]:
        count = len(part.nonces)
        flags = _native.NONCE_AT_START if part.offset == 0 else 0
        nonces = _native.SearchRange(sizeof(_native.SearchRange), part.offset or 0, flags, part.nonces.start, count)
        results = _native.new_results(count)
        self._run(call, "rxhash_search", (_c_items([part.item]), byref(nonces), results, c_size_t(count)), bulk=True)
        found = _native.read_results(results, nonces.match_count)
        return [Match(raw.nonce, raw.hash, int.from_bytes(raw.reached_difficulty, "little")) for raw in found]

    def prepare_key(self, call: Call, request: KeyRequest) -> None:
        key = _c_key(request, (_native.KEY_PIN if request.pin else 0) | (0 if request.wait else _native.KEY_NO_WAIT))
        self._run(call, "rxhash_prepare_key", (byref(key),), mode="fast" if request.dataset else "auto")

    def release_key(self, call: Call, request: KeyRequest) -> None:
        _native.call("rxhash_release_key", self._engine, byref(_c_key(request)))

    def close(self) -> None:
        # A call that a signal handler has interrupted then finds NULL, which the library refuses.
        engine, self._engine.value = c_void_p(self._engine.value), None
        _native.call("rxhash_close", engine)

    def _run(
        self,
        call: Call,
        function: str,
        arguments: tuple[object, ...],
        bulk: bool = False,
        device: str = "any",
        mode: str = "auto",
    ) -> None:
        library, canceller = _native.library(), c_void_p()
        _native.call("rxhash_new_canceller", byref(canceller))
        try:
            routing = (_native.DEVICES[device], _native.MODES[mode], _native.PRIORITY_BULK if bulk else 0)
            options = _native.CallOptions(sizeof(_native.CallOptions), *routing, self._timeout_ms, None, canceller)
            with call.stopped_by(lambda: library.rxhash_cancel(canceller, None)):
                _native.call(function, self._engine, byref(options), *arguments)
        finally:
            # Emptied first, since Ctrl-C can end the block above before it has withdrawn its function.
            freed, canceller.value = c_void_p(canceller.value), None
            library.rxhash_free_canceller(freed, None)

    def _run_batch(
        self, call: Call, function: str, items: Sequence[Item], bulk: bool, device: str = "any"
    ) -> list[_native.Result | Error]:
        results = _native.new_results(len(items))
        try:
            self._run(call, function, (_c_items(items), c_size_t(len(items)), results), bulk, device)
        except Error as error:
            if call.cancellation or error.code in _ENDS_OF_A_CALL:
                raise
            if len(items) == 1:
                return [Error(error.code, error.message.removeprefix("item 0: "))]
            # The library explains only a batch's first failure, so each item that failed is run again by itself.
            return [
                raw if raw.has_hash or raw.verdict else self._run_batch(call, function, [item], bulk, device)[0]
                for item, raw in zip(items, _native.read_results(results, len(items)), strict=True)
            ]
        return [*_native.read_results(results, len(items))]
