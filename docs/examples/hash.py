"""Hashes in this process, with the Python package."""

import rxhash

with rxhash.Engine() as rx:
    print(rx.hash(b"test key 000", b"This is a test").hex())
