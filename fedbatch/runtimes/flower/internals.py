"""All that fedbatch uses of Flower's private names. It makes rounds quicker, and nothing else.

With a Flower that this was not written for, `available` is false, and stock Flower does the work.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from cryptography.hazmat.primitives.serialization import load_ssh_private_key
from flwr.app import Message

_KNOWN_VERSION = "1.42."
_FIRST_BACKOFF_SECONDS = 0.01
_NAMES = {
    "supercore.inflatable.inflatable_object": (
        "get_all_nested_objects get_object_tree no_object_id_recompute"
    ),
    "supercore.inflatable.inflatable_utils": (
        "pull_and_inflate_object_from_tree pull_objects push_objects ObjectPullError ObjectPushError"
    ),
    "supercore.run": "RunNotRunningException",
    "supercore.task_identity": "TaskIdentity",
    "supernode.fleet_http_connection": "http_request_response",
}


@cache
def _private() -> Any:
    """Return the names, or None if this Flower is not known to have them."""
    with suppress(ImportError, AttributeError):
        if version("flwr").startswith(_KNOWN_VERSION):
            homes = ((import_module(f"flwr.{home}"), names) for home, names in _NAMES.items())
            return SimpleNamespace(
                **{n: getattr(home, n) for home, names in homes for n in names.split()}
            )
    return None


def available() -> bool:
    return _private() is not None


def hurry_the_server() -> None:
    """Have the Grid look again soon for a reply that is half uploaded, and not after a second."""
    if available():
        _private().pull_objects.__kwdefaults__["initial_backoff"] = _FIRST_BACKOFF_SECONDS


def wake_the_simulation() -> None:
    """Hand waiting messages to the simulation's workers now. Its engine looks ten times a second."""
    for thread in threading.enumerate() if available() else ():
        if getattr(getattr(thread, "_target", None), "__name__", "") == "add_messages_to_queue":
            state, queue, nodes, _ = vars(thread)["_args"]
            for node in nodes:
                for message in state.get_message_ins(node_id=node, limit=1):
                    queue.put(message)


class Connection:
    """A node's place in a SuperLink's fleet."""

    def __init__(self, calls: tuple[Any, ...]) -> None:
        self.node, self._receive, self._send, _, _, self._pull, self._push, self._confirm = calls
        self.flower = _private()
        self._lost = (
            self.flower.RunNotRunningException,
            self.flower.ObjectPullError,
            self.flower.ObjectPushError,
        )

    def serve_one(self, reply_to: Callable[[Message], Message]) -> bool:
        """Answer a message if one is waiting, and return whether one was."""
        with suppress(*self._lost):  # the run has ended, or its server will ask again
            if not (waiting := self._receive()):
                return False
            header, tree = waiting
            run, identity = header.metadata.run_id, self.flower.TaskIdentity
            identity.run_id, identity.node_id, identity.task_id = run, self.node, 1
            message = self.flower.pull_and_inflate_object_from_tree(
                *(tree, partial(self._pull, run), partial(self._confirm, run)),
                return_type=Message,
                initial_backoff=_FIRST_BACKOFF_SECONDS,
            )
            vars(message.metadata)["_message_id"] = tree.object_id
            self._deliver(reply_to(message), run)
        return True

    def _deliver(self, reply: Message, run: int) -> None:
        flower = self.flower
        with flower.no_object_id_recompute():
            vars(reply.metadata)["_message_id"] = reply.object_id
            wanted, session = self._send(reply, flower.get_object_tree(reply), 0.0)
            objects = flower.get_all_nested_objects(reply)
            flower.push_objects(
                objects, partial(self._push, run, session), object_ids_to_push=wanted
            )


@contextmanager
def connect(address: str, authority: Path | None, key: Path | None) -> Iterator[Connection]:
    """Join a SuperLink, with TLS if given an `authority`. If that is refused, the process exits."""
    private: Any = key and load_ssh_private_key(key.read_bytes(), None)
    with _private().http_request_response(
        address,
        not authority,
        authority and authority.read_bytes(),
        private and (private, private.public_key()),
    ) as calls:
        yield Connection(calls)
