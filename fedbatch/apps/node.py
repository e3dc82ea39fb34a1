"""A warm node: it joins a SuperLink as a SuperNode does, and stays loaded between messages.

It runs fedbatch's clients and no other app. Where it cannot, it becomes a stock SuperNode.
"""

import argparse
import logging
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any

from fedbatch.runtimes.flower import owner_only
from fedbatch.runtimes.flower.isolation import SWITCHES
from fedbatch.runtimes.flower.worker import Worker

_SHORTEST_WAIT, _LONGEST_WAIT = 0.02, 2


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("address", help="The SuperLink, as HOST:PORT.")
    parser.add_argument("node", type=int, help="This node's number, from 0.")
    parser.add_argument("nodes", type=int, help="The number of nodes.")
    trust = parser.add_mutually_exclusive_group(required=True)
    trust.add_argument("--authority", type=Path, help="The certificate to trust for TLS.")
    trust.add_argument("--insecure", action="store_true", help="Connect without TLS.")
    parser.add_argument("--key", type=Path, help="This node's registered private key.")
    parser.add_argument("--data-dir", default="", help="A folder with the scenario's files.")
    parser.add_argument("--port", default="9094", help="A free port, for a stock SuperNode.")
    parser.add_argument("--stock", action="store_true", help="Run a stock SuperNode.")
    parser.add_argument("--quiet", action="store_true", help="Do not log Flower's errors.")
    return parser.parse_args(arguments)


def stock_command(options: argparse.Namespace) -> list[str]:
    config = f"partition-id={options.node} num-partitions={options.nodes}"
    config += f" data-dir='{options.data_dir}'" * bool(options.data_dir)
    return [
        *owner_only.command("flower-supernode", options.port, "--superlink", options.address),
        *(["--root-certificates", str(options.authority)] if options.authority else ["--insecure"]),
        *(["--auth-supernode-private-key", str(options.key)] if options.key else []),
        *("--node-config", config),
    ]


def serve(options: argparse.Namespace) -> None:
    from flwr.app import Message

    from fedbatch.runtimes.flower import internals
    from fedbatch.runtimes.flower.records import pack, token_of, unpack

    if options.stock or not internals.AVAILABLE:
        sys.exit(subprocess.call(stock_command(options)))
    logging.getLogger("flwr").setLevel(logging.CRITICAL if options.quiet else logging.WARNING)
    if options.quiet:
        threading.excepthook = lambda _: None  # the heartbeat raises when the server leaves
    config = {
        "partition-id": options.node,
        "num-partitions": options.nodes,
        "data-dir": options.data_dir,
    }
    worker = Worker(config)

    def reply_to(message: Message) -> Message:
        token = token_of(message.content)
        reply = worker.answer(token, unpack(message.content), message.metadata.run_id)
        return Message(pack(reply, token), reply_to=message)

    try:
        while True:
            with internals.connect(options.address, options.authority, options.key) as connection:
                print(
                    f"Joined {options.address} as node {options.node} of {options.nodes}",
                    flush=True,
                )
                busy_at = time.monotonic()
                while not connection.lost.is_set():
                    if connection.serve_one(reply_to):
                        busy_at = time.monotonic()
                    # The next round comes soon or late, so the waits grow with the silence.
                    time.sleep(
                        min(_SHORTEST_WAIT + (time.monotonic() - busy_at) / 10, _LONGEST_WAIT)
                    )
            print(f"Lost the SuperLink at {options.address}. Joining again.", flush=True)
            time.sleep(_LONGEST_WAIT)
    finally:
        worker.stop()


def _leave(*_: Any) -> None:
    """Leave the fleet properly, or else this node's key would be refused for a minute."""
    sys.exit(0)


if __name__ == "__main__":
    os.environ.update(SWITCHES | {"FLWR_SUPEREXEC_TASK_POLL_INTERVAL": "0.1"})
    signal.signal(signal.SIGTERM, _leave)
    signal.signal(signal.SIGINT, _leave)
    serve(parse(sys.argv[1:]))
