"""Verifies a share on rxhashd: verify_share.py SERVER[,SERVER...]"""

import sys

import rxhash

with rxhash.Client(sys.argv[1]) as rx:
    share = rx.verify(b"test key 000", b"This is a test", difficulty=4)  # Raises rxhash.Error if it could not compute.
    print(share.verdict, share.hash and share.hash.hex())
