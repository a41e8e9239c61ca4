"""RandomX hashing and verification, in this process or on rxhashd servers.

    with rxhash.Engine() as rx:  # or rxhash.Client("127.0.0.1:39094")
        digest = rx.hash(key, blob)
        share = rx.verify(key, blob, difficulty=120_000, claimed_hash=digest)

How the package works: the public classes (_blocking, _asyncio) read their arguments into items (_items), and describe
each call as a function of a back end (_work). A session (_session) runs those functions, cancels them, and opens the
back end again after a fork. Long inputs go through it in batches (_streams). One back end calls the C library (_local).
The other calls servers (_remote, _servers) and checks what they say (_answers). client/node has the same parts.
"""

import pkgutil

from ._addresses import Tls
from ._asyncio import AsyncClient, AsyncEngine
from ._blocking import Client, Engine
from ._values import Block, Error, Failure, Match, Result, Share

# protoc puts the API's stubs in rxhash.v1. This lets a program go on importing those that it has generated itself.
__path__ = pkgutil.extend_path(__path__, __name__)

__all__ = [
    "AsyncClient",
    "AsyncEngine",
    "Block",
    "Client",
    "Engine",
    "Error",
    "Failure",
    "Match",
    "Result",
    "Share",
    "Tls",
]
