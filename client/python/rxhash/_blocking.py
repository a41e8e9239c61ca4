"""Engine and Client."""

from collections.abc import Generator, Iterable
from typing import TypeVar

from . import _items, _streams, _work
from ._backend import Pace
from ._opening import HasSession, OnEngine, OnServers
from ._values import Block, Bytes, Difficulty, Failure, Match, Result, Share, Target

Self = TypeVar("Self", bound="Hasher")


class Hasher(HasSession):
    """The methods of Engine and Client. Threads may share one, and so may the children of a fork.

    Each method raises Error if it could not compute. `algorithm` is "rx/0", Monero's, unless it is given.

    A single hash runs on the caller's thread, which is quickest, so Ctrl-C waits for an Engine to finish it: about a
    second if its key is new. All other work runs on other threads, and Ctrl-C ends it at once.
    """

    def hash(self, key: Bytes, blob: Bytes, *, algorithm: str | None = None) -> bytes:
        """The 32 bytes of RandomX's hash, from a CPU."""
        return self._session.run(_work.hash_one(key, blob, algorithm))

    def verify(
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
        """Judges a hashing blob that has its nonce in it.

        difficulty: up to 128 bits, as an int, or as a string in decimal or in hex after "0x".
        target: in place of a difficulty, as bytes or hex: stratum's 4 or 8 bytes, or 32 big-endian ones.
        claimed_hash: what the miner says the hash is.
        block_difficulty, block_target: what the share must meet to be a block too.
        """
        share = Share(key, blob, difficulty=difficulty, target=target, claimed_hash=claimed_hash, algorithm=algorithm)
        share.block_difficulty, share.block_target = block_difficulty, block_target
        return self._session.run(_work.verify_one(share))

    def verify_block(self, key: Bytes, block: Bytes, *, difficulty: Difficulty) -> Result:
        """Judges the proof of work of a whole Monero block, and gives its id and height too."""
        return self._session.run(_work.verify_one(Block(key, block, difficulty=difficulty)))

    def hash_many(
        self, key: Bytes, blobs: Iterable[Bytes], *, algorithm: str | None = None
    ) -> Generator[bytes, None, None]:
        """The hash of each blob, in order. It reads a bounded number of them ahead, so `blobs` may be endless."""
        yield from _streams.answers(self._session, self._pace(), _work.hashes(key, algorithm), blobs)

    def verify_many(self, proofs: Iterable[Share | Block]) -> Generator[Result | Failure, None, None]:
        """As `hash_many`, for verdicts. A proof that could not be computed gives a Failure, and the rest go on."""
        yield from _streams.answers(self._session, self._pace(), _work.verdicts(), proofs)

    def search(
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
    ) -> Generator[Match, None, None]:
        """The nonces that meet the difficulty, in order. By default the range ends at 2^32."""
        share = Share(key, blob, difficulty=difficulty, target=target, algorithm=algorithm)
        nonces, pace = _items.read_range(share, nonce_offset, first_nonce, nonce_count), self._pace()
        yield from _streams.answers(self._session, pace, _work.matches(pace), _work.parts_of(nonces, pace))

    def prepare_key(
        self,
        key: Bytes,
        *,
        pin: bool = False,
        pin_seconds: int | None = None,
        dataset: bool = False,
        wait: bool = True,
        algorithm: str | None = None,
    ) -> None:
        """Builds a key ahead of its work, on every server of a Client. This is never required.

        pin: keep it until `release_key`. pin_seconds: keep it for so long. dataset: build fast mode's dataset too.
        """
        request = _items.read_key(key, algorithm, pin, pin_seconds, dataset, wait)
        self._session.start(lambda backend, call: backend.prepare_key(call, request)).wait()

    def release_key(self, key: Bytes, *, algorithm: str | None = None) -> None:
        """Unpins a key, and frees it as soon as no work needs it."""
        request = _items.KeyRequest(_items.read_algorithm(algorithm), _items.read_bytes("key", key))
        self._session.run(lambda backend, call: backend.release_key(call, request))

    def close(self) -> None:
        """Calls in progress raise Error("closed")."""
        self._session.close()

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _open_now(self) -> None:
        self._session.run(_work.open_only)

    def _pace(self) -> Pace:
        return self._session.run(_work.find_pace)


class Engine(OnEngine, Hasher):
    """Computes in this process, on the CPU and on any NVIDIA GPU."""


class Client(OnServers, Hasher):
    """Calls rxhashd servers, and checks each answer against its request."""
