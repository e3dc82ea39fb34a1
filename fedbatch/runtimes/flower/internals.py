"""All that fedbatch uses of Flower's private names. It makes rounds quicker, and nothing else.

With a Flower that this was not written for, `AVAILABLE` is false, and stock Flower does the work.
"""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from cryptography.hazmat.primitives.serialization import load_ssh_private_key
from flwr.app import Message

try:
    from flwr.supercore.inflatable.inflatable_object import (
        get_all_nested_objects,
        get_object_tree,
        no_object_id_recompute,
    )
    from flwr.supercore.inflatable.inflatable_utils import (
        ObjectPullError,
        ObjectPushError,
        pull_and_inflate_object_from_tree,
        pull_objects,
        push_objects,
    )
    from flwr.supercore.retry import http_retry
    from flwr.supercore.run import RunNotRunningException
    from flwr.supercore.task_identity import TaskIdentity
    from flwr.supernode import fleet_http_connection

    AVAILABLE = version("flwr").startswith("1.42.")
except ImportError:
    AVAILABLE = False

_FIRST_BACKOFF_SECONDS = 0.01


def shorten_backoff() -> None:
    """Have the Grid look again soon for a reply that is half uploaded, and not after a second."""
    if AVAILABLE:
        pull_objects.__kwdefaults__["initial_backoff"] = _FIRST_BACKOFF_SECONDS  # type: ignore[index]


def wake_the_simulation() -> None:
    """Hand waiting messages to the simulation's workers now. Its engine looks ten times a second."""
    for thread in threading.enumerate() if AVAILABLE else ():
        if getattr(getattr(thread, "_target", None), "__name__", "") == "add_messages_to_queue":
            state, queue, nodes, _ = vars(thread)["_args"]
            for node in nodes:
                for message in state.get_message_ins(node_id=node, limit=1):
                    queue.put(message)


class Connection:
    """A node's connection to a SuperLink."""

    def __init__(self, calls: tuple[Any, ...], lost: threading.Event) -> None:
        """`lost` is set when the SuperLink no longer knows the node, as after its restart."""
        self.lost = lost
        self.node, self._receive, self._send, _, _, self._pull, self._push, self._confirm = calls

    def serve_one(self, reply_to: Callable[[Message], Message]) -> bool:
        """Answer a message if one is waiting, and return whether one was."""
        # After these errors the run has ended, or its server will ask again.
        with suppress(RunNotRunningException, ObjectPullError, ObjectPushError):
            if not (waiting := self._receive()):
                return False
            header, tree = waiting
            run = header.metadata.run_id
            TaskIdentity.run_id, TaskIdentity.node_id, TaskIdentity.task_id = run, self.node, 1
            message = pull_and_inflate_object_from_tree(
                *(tree, partial(self._pull, run), partial(self._confirm, run)),
                return_type=Message,
                initial_backoff=_FIRST_BACKOFF_SECONDS,
            )
            vars(message.metadata)["_message_id"] = tree.object_id
            self._deliver(reply_to(message), run)
        return True

    def _deliver(self, reply: Message, run: int) -> None:
        with no_object_id_recompute():
            vars(reply.metadata)["_message_id"] = reply.object_id
            wanted, session = self._send(reply, get_object_tree(reply), 0.0)
            objects = get_all_nested_objects(reply)
            push_objects(objects, partial(self._push, run, session), object_ids_to_push=wanted)


@contextmanager
def connect(address: str, authority: Path | None, key: Path | None) -> Iterator[Connection]:
    """Join a SuperLink, with TLS if given an `authority`. If that is refused, the process exits."""
    private: Any = key and load_ssh_private_key(key.read_bytes(), None)
    lost = threading.Event()
    # Flower answers a SuperLink that has forgotten the node by interrupting its own process.
    for module in (fleet_http_connection, http_retry):
        vars(module)["os"] = SimpleNamespace(getpid=os.getpid, kill=lambda *_: lost.set())
    with fleet_http_connection.http_request_response(
        address,
        not authority,
        authority.read_bytes() if authority else None,
        private and (private, private.public_key()),
    ) as calls:
        yield Connection(calls, lost)
