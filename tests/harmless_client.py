"""A script that asks a test's own servers harmless questions, as some user, and prints who answers.

Usage: harmless_client.py UID PORT... It shows Ray the token in RAY_AUTH_TOKEN, if it has one.
"""

import encodings.idna  # noqa: F401
import http.client
import json
import os
import sys
from contextlib import suppress

import grpc._channel

PAGES = ["GET /health", "POST /v1/control/list-runs", "POST /get_runtime_envs_info"]
CALLS = [
    "/ray.rpc.InternalKVGcsService/InternalKVExists",
    "/ray.rpc.NodeManagerService/GetSystemConfig",
    "/ray.rpc.CoreWorkerService/NumPendingTasks",
    "/ray.rpc.ObjectManagerService/FreeObjects",  # of an empty list
]


def answered(port, credentials):
    for page in PAGES:
        with suppress(OSError, http.client.HTTPException):
            connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
            headers = credentials | {"content-type": "application/protobuf"}
            connection.request(*page.split(), headers=headers)
            if connection.getresponse().status == 200:
                yield page
    with grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]) as channel:
        for call in CALLS:
            with suppress(grpc.RpcError):
                channel.unary_unary(call)(b"", timeout=60, metadata=tuple(credentials.items()))
                yield call


if __name__ == "__main__":
    user, *ports = map(int, sys.argv[1:])
    os.setuid(user)  # after all imports, since that user may not be able to read this Python
    token = os.environ.get("RAY_AUTH_TOKEN")
    shown = {"authorization": f"Bearer {token}"} if token else {}
    print(json.dumps([list(answered(port, shown)) for port in ports]))
