"""Verifies one share through rxhashd: verify_share.py SERVER KEY BLOB DIFFICULTY

It needs the modules that protoc makes from rxhash.proto; docs/guides/pool.md has the command.
"""

import json
import sys

import grpc
from rxhash.v1 import rxhash_pb2 as api
from rxhash.v1.rxhash_pb2_grpc import RxHashServiceStub

SERVICE = "rxhash.v1.RxHashService"
SERVICE_CONFIG = {
    "loadBalancingConfig": [{"round_robin": {}}],
    "healthCheckConfig": {"serviceName": SERVICE},
    "methodConfig": [
        {
            "name": [{"service": SERVICE}],
            "retryPolicy": {
                "maxAttempts": 4,
                "initialBackoff": "0.05s",
                "maxBackoff": "1s",
                "backoffMultiplier": 3,
                "retryableStatusCodes": ["UNAVAILABLE"],
            },
        }
    ],
}


class NotComputed(Exception):
    """There is no verdict: the share may be valid or not."""


def verify_share(stub: RxHashServiceStub, key: bytes, blob: bytes, difficulty: int) -> tuple[bool, bytes]:
    """Returns whether the share is valid, and its true hash."""
    request = api.VerifyRequest(key=key, items=[api.VerifyItem(input=blob, difficulty=str(difficulty))])
    try:
        (result,) = stub.Verify(request, timeout=60).results
    except grpc.RpcError as error:
        raise NotComputed(error.details()) from error
    if result.HasField("error"):
        raise NotComputed(result.error.message)
    # The verdict must follow from the hash that comes with it.
    valid = int.from_bytes(result.hash, "little") * difficulty < 2**256
    if len(result.hash) != 32 or result.verdict != (api.VERDICT_VALID if valid else api.VERDICT_LOW_DIFFICULTY):
        raise NotComputed("the server's verdict does not follow from its hash")
    return valid, result.hash


def main() -> int:
    try:
        server, key, blob, difficulty = sys.argv[1:]
        options = [("grpc.service_config", json.dumps(SERVICE_CONFIG)), ("grpc.enable_http_proxy", 0)]
        with grpc.insecure_channel(server, options) as channel:
            stub = RxHashServiceStub(channel)
            valid, true_hash = verify_share(stub, bytes.fromhex(key), bytes.fromhex(blob), int(difficulty))
    except (NotComputed, ValueError) as error:
        print(f"error: {error}\n{__doc__.splitlines()[0]}", file=sys.stderr)
        return 2
    print("valid" if valid else "invalid", true_hash.hex())
    return 0 if valid else 1


if __name__ == "__main__":
    sys.exit(main())
