"""A warm node: it joins a SuperLink as a SuperNode does, and stays loaded between messages.

It runs fedbatch's clients, users' code from its own folder, and nothing that a server sends.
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
    parser.add_argument(
        "--code-dir",
        type=Path,
        action="append",
        default=[],
        help="A folder whose code it may run.  [default: the data-dir, or else the current one]",
    )
    parser.add_argument(
        "--site-dir",
        default="",
        help="The folder for its secret and its personal models.  [default: ~/fedbatch-sites/site-NODE]",
    )
    parser.add_argument(
        "--masks",
        choices=["required", "optional"],
        default="optional",
        help="Whether to refuse a run without masked sums.  [default: optional]",
    )
    parser.add_argument("--port", default="9094", help="A free port, for a stock SuperNode.")
    parser.add_argument("--stock", action="store_true", help="Run a stock SuperNode.")
    parser.add_argument("--quiet", action="store_true", help="Do not log Flower's errors.")
    return parser.parse_args(arguments)


def node_config(options: argparse.Namespace) -> dict[str, Any]:
    folders = {"data-dir": options.data_dir, "site-dir": options.site_dir}
    config = {"partition-id": options.node, "num-partitions": options.nodes, "masks": options.masks}
    return config | {key: folder for key, folder in folders.items() if folder}


def stock_command(options: argparse.Namespace) -> list[str]:
    pairs = node_config(options).items()
    config = " ".join(f"{key}={v}" if isinstance(v, int) else f"{key}='{v}'" for key, v in pairs)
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

    if not (options.stock or internals.AVAILABLE):
        sys.exit(
            "error: a warm node needs Flower 1.42. Install that, or pass --stock for a stock "
            "SuperNode, which runs any code that the server sends."
        )
    if options.stock:
        sys.exit(subprocess.call(stock_command(options)))
    logging.getLogger("flwr").setLevel(logging.CRITICAL if options.quiet else logging.WARNING)
    if options.quiet:
        threading.excepthook = lambda _: None  # the heartbeat raises when the server leaves
    worker = Worker(node_config(options), options.code_dir or [Path(options.data_dir)])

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
