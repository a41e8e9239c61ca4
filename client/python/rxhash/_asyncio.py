"""AsyncEngine and AsyncClient."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, Iterable
from contextlib import aclosing
from typing import TypeVar

from . import _items, _streams, _work
from ._opening import HasSession, OnEngine, OnServers
from ._session import Work
from ._values import Block, Bytes, Difficulty, Failure, Match, Result, Share, Target

T = TypeVar("T")
Self = TypeVar("Self", bound="AsyncHasher")


class AsyncHasher(HasSession):
    """The methods of Engine and Client, as coroutines and async generators. Cancelling a task cancels its work."""

    async def hash(self, key: Bytes, blob: Bytes, *, algorithm: str | None = None) -> bytes:
        return await self._run(_work.hash_one(key, blob, algorithm))

    async def verify(
        self,
        key: Bytes,
        blob: Bytes,
        *,
        difficulty: Difficulty | None = None,
        target: Target | None = None,
        claimed_hash: Bytes | None = None,
        block_difficulty: Difficulty | None = None,
        block_target: Target | None = None,
        algorithm: str | None = None,
    ) -> Result:
        share = Share(key, blob, difficulty=difficulty, target=target, claimed_hash=claimed_hash, algorithm=algorithm)
        share.block_difficulty, share.block_target = block_difficulty, block_target
        return await self._run(_work.verify_one(share))

    async def verify_block(self, key: Bytes, block: Bytes, *, difficulty: Difficulty) -> Result:
        return await self._run(_work.verify_one(Block(key, block, difficulty=difficulty)))

    async def hash_many(
        self, key: Bytes, blobs: Iterable[Bytes] | AsyncIterable[Bytes], *, algorithm: str | None = None
    ) -> AsyncGenerator[bytes, None]:
        pace = await self._run(_work.find_pace)
        async with aclosing(_streams.answers_async(self._session, pace, _work.hashes(key, algorithm), blobs)) as hashes:
            async for digest in hashes:
                yield digest

    async def verify_many(
        self, proofs: Iterable[Share | Block] | AsyncIterable[Share | Block]
    ) -> AsyncGenerator[Result | Failure, None]:
        pace = await self._run(_work.find_pace)
        async with aclosing(_streams.answers_async(self._session, pace, _work.verdicts(), proofs)) as results:
            async for result in results:
                yield result

    async def search(
        self,
        key: Bytes,
        blob: Bytes,
        *,
        difficulty: Difficulty | None = None,
        target: Target | None = None,
        first_nonce: int = 0,
        nonce_count: int | None = None,
        nonce_offset: int | None = None,
        algorithm: str | None = None,
    ) -> AsyncGenerator[Match, None]:
        share = Share(key, blob, difficulty=difficulty, target=target, algorithm=algorithm)
        nonces = _items.read_range(share, nonce_offset, first_nonce, nonce_count)
        pace = await self._run(_work.find_pace)
        parts = _work.parts_of(nonces, pace)
        async with aclosing(_streams.answers_async(self._session, pace, _work.matches(pace), parts)) as matches:
            async for match in matches:
                yield match

    async def prepare_key(
        self,
        key: Bytes,
        *,
        pin: bool = False,
        pin_seconds: int | None = None,
        dataset: bool = False,
        wait: bool = True,
        algorithm: str | None = None,
    ) -> None:
        request = _items.read_key(key, algorithm, pin, pin_seconds, dataset, wait)
        await self._run(lambda backend, call: backend.prepare_key(call, request))

    async def release_key(self, key: Bytes, *, algorithm: str | None = None) -> None:
        request = _items.KeyRequest(_items.read_algorithm(algorithm), _items.read_bytes("key", key))
        await self._run(lambda backend, call: backend.release_key(call, request))

    async def close(self) -> None:
        await asyncio.to_thread(self._session.close)

    async def __aenter__(self: Self) -> Self:
        await self._run(_work.open_only)
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def _run(self, work: Work[T]) -> T:
        task = self._session.start(work)
        try:
            return await asyncio.wrap_future(task.future)
        except asyncio.CancelledError:
            task.cancel()
            raise


class AsyncEngine(OnEngine, AsyncHasher):
    """Engine for asyncio. It opens its devices in `async with`, or at its first call."""


class AsyncClient(OnServers, AsyncHasher):
    """Client for asyncio."""
