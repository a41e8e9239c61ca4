"""The constructors, which the blocking classes and asyncio's share."""

import functools
import os
import weakref
from collections.abc import Callable, Iterable
from typing import Literal

from . import _native
from ._addresses import FilePath, Tls, check_token, read_addresses
from ._backend import Backend, Call
from ._items import invalid, read_integer
from ._local import EngineSettings, LocalBackend
from ._session import Session


def _read_timeout(seconds: float | None) -> float | None:
    if seconds is not None and not 0 < seconds < 4e6:
        raise invalid("timeout must be above zero and below 4,000,000 seconds, or None")
    return seconds


def _read_count(name: str, value: int | None, most: int) -> int:
    """Zero has the library choose."""
    return 0 if value is None else read_integer(name, value, 1, most)


def _read_choice(name: str, value: str, choices: dict[str, int]) -> int:
    if value not in choices:
        raise invalid(f"{name} must be one of {', '.join(choices)}")
    return choices[value]


class HasSession:
    """Closes its session when it is collected, and at exit. A pickled copy has the settings, and opens its own."""

    def _begin(self, open_backend: Callable[[], Backend]) -> None:
        self._session = Session(open_backend)
        weakref.finalize(self, self._session.close)

    def _open_now(self) -> None:
        """A class whose constructor may block opens its back end here."""

    def __getstate__(self) -> Callable[[], Backend]:
        return self._session.open_backend

    def __setstate__(self, open_backend: Callable[[], Backend]) -> None:
        self._begin(open_backend)


class OnEngine(HasSession):
    def __init__(
        self,
        *,
        device: Literal["any", "cpu", "gpu"] = "any",
        mode: Literal["auto", "light", "fast"] = "auto",
        threads: int | None = None,
        gpus: str | None = None,
        memory_bytes: int | None = None,
        gpu_memory_bytes: int | None = None,
        algorithm_files: Iterable[FilePath] = (),
        timeout: float | None = None,
    ) -> None:
        """Computes in this process.

        device: "any" takes the CPU and every GPU. "gpu" fails if there is none.
        mode: a key gets a dataset, of 2 GiB, when its work pays for one ("auto"), never ("light") or always ("fast").
        threads: on the CPU. By default, one for each core.
        gpus: their numbers or UUIDs, with commas between them. By default, all.
        memory_bytes, gpu_memory_bytes: what keys may take. By default, half of the machine's and nearly all of a GPU's.
        algorithm_files: files that describe further algorithms, as for rxhashd.
        timeout: the seconds that a call, or one batch of a stream, may take.
        """
        if isinstance(algorithm_files, str):
            raise TypeError("algorithm_files must be a list of paths")
        settings = EngineSettings(
            _read_choice("device", device, _native.DEVICES),
            _read_choice("mode", mode, _native.MODES),
            _read_count("threads", threads, 4096),
            gpus,
            _read_count("memory_bytes", memory_bytes, 1 << 62),
            _read_count("gpu_memory_bytes", gpu_memory_bytes, 1 << 62),
            [os.path.abspath(path) for path in algorithm_files],
            _read_timeout(timeout),
        )
        self._begin(functools.partial(LocalBackend, settings))
        self._open_now()

    @property
    def devices(self) -> dict[str, str]:
        """The model of each device in service, by its name: "cpu", "gpu0", ..."""

        def describe(backend: Backend, call: Call) -> dict[str, str]:
            assert isinstance(backend, LocalBackend)
            return {device.name.decode(): device.model.decode() for device in backend.devices()}

        return self._session.run(describe)


class OnServers(HasSession):
    def __init__(
        self,
        servers: str | Iterable[str] = "127.0.0.1:39094",
        *,
        tls: Tls | bool = False,
        token: str | None = None,
        allow_insecure: bool = False,
        timeout: float | None = None,
        retry_for: float = 60,
    ) -> None:
        """Calls rxhashd. It connects at its first call.

        servers: each is HOST:PORT or unix:PATH. Calls go round them.
        token: a bearer token. Beyond this machine it needs `tls`, or `allow_insecure`.
        timeout: the seconds that a call, or one batch of a stream, may take with all its tries.
        retry_for: the seconds for which a call is tried again while every server is full or gone.
        """
        # Imported here, so that Engine works without gRPC.
        from ._remote import RemoteBackend
        from ._servers import ClientSettings

        addresses = read_addresses(servers)
        if token is not None:
            check_token(token, addresses, bool(tls) or allow_insecure is True)
        files = Tls() if tls is True else tls
        pem, name = (files.read(), files.server_name) if files else (None, None)
        settings = ClientSettings(addresses, pem, name, token, _read_timeout(timeout), retry_for)
        self._begin(functools.partial(RemoteBackend, settings))
