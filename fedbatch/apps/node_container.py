"""A node's container: keeps a SuperNode running until the server says that the run is over."""

import argparse
import http.client
import math
import os
import signal
import ssl
import subprocess
import sys
import time
from contextlib import closing, suppress

from fedbatch.deploy import layout

_POLL_SECONDS = 1


def server_status(address: str) -> int | None:
    """Of the Fleet routes, or None if they cannot be reached."""
    with suppress(OSError, http.client.HTTPException):
        trust = ssl.create_default_context(cafile=layout.KEYS / layout.AUTHORITY)
        with closing(http.client.HTTPSConnection(address, timeout=3, context=trust)) as connection:
            connection.request("GET", "/v1/fleet/")
            return connection.getresponse().status
    return None


def start_supernode(options: argparse.Namespace) -> subprocess.Popen[bytes]:
    config = f"partition-id={options.node} num-partitions={options.nodes}"
    return subprocess.Popen(
        [
            *("flower-supernode", "--superlink", options.address, "--port", str(options.port)),
            *("--root-certificates", str(layout.KEYS / layout.AUTHORITY)),
            *("--auth-supernode-private-key", str(layout.KEYS / layout.NODE_KEY)),
            *("--node-config", config),
        ],
        env={"FLWR_SUPEREXEC_TASK_POLL_INTERVAL": "0.1", "FLWR_LOG_LEVEL": "WARNING", **os.environ},
        start_new_session=True,
    )


def kill(supernode: subprocess.Popen[bytes] | None) -> None:
    if supernode:
        with suppress(ProcessLookupError):
            os.killpg(supernode.pid, signal.SIGKILL)
        supernode.wait()


def serve(options: argparse.Namespace) -> None:
    supernode, seen_at = None, time.monotonic()
    try:
        while (status := server_status(options.address)) != layout.OVER:
            if status:
                seen_at = time.monotonic()
                if not supernode or supernode.poll() is not None:
                    kill(supernode)  # what is left of it
                    print(f"Joining {options.address} as node {options.node} of {options.nodes}")
                    supernode = start_supernode(options)
            elif time.monotonic() - seen_at > options.give_up:
                sys.exit(f"error: {options.address} was out of reach for {options.give_up:g} s")
            time.sleep(_POLL_SECONDS)
    finally:
        kill(supernode)
    print("The run is over.")
    # Compose stops everything when one container exits, so the server must be the first.
    while server_status(options.address) == layout.OVER:
        time.sleep(_POLL_SECONDS)
    time.sleep(2 * _POLL_SECONDS)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("address")
    parser.add_argument("node", type=int)
    parser.add_argument("nodes", type=int)
    parser.add_argument("--port", type=int, default=9094)
    # Later than the server gives up on a node, so that its message, which says more, comes first.
    parser.add_argument("--give-up", type=lambda deadline: float(deadline) + 60, default=math.inf)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    serve(parser.parse_args())
