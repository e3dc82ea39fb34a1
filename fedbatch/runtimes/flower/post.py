"""Sending and collecting messages through Flower's Grid, whose calls have no timeout.

A pull lasts as long as a reply is being uploaded, and for ever if its sender dies meanwhile. So each
runs on a thread, and is given up only when its node is gone.
"""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from typing import Any, NamedTuple

from flwr.app import Message, RecordDict
from flwr.serverapp import Grid

from fedbatch.runtimes.flower import internals
from fedbatch.runtimes.flower.records import size, token_of

_LOOK_SECONDS = 0.25


class Sent(NamedTuple):
    node: int
    token: str


class _Pull(NamedTuple):
    ids: list[str]
    nodes: set[int]
    replies: Future[list[Message]]


class Post:
    def __init__(self, grid: Grid, apart: bool, keep_waiting: Callable[[], None]) -> None:
        """If each node is pulled `apart`, a slow upload holds up no other's. `keep_waiting` may raise."""
        self.grid, self.apart, self.keep_waiting = grid, apart, keep_waiting
        self.awaited: dict[str, Sent] = {}
        """The messages that may still be answered, by their ids, the oldest first."""
        self.pulls: list[_Pull] = []
        self.moved = 0
        """The bytes of all messages and replies so far."""
        internals.shorten_backoff()

    def online(self) -> set[int]:
        return set(self._result(self.grid.get_node_ids))

    def send(self, contents: dict[int, RecordDict], ttl: float | None) -> None:
        messages = [Message(content, node, "train", ttl=ttl) for node, content in contents.items()]
        ids = self._result(self.grid.push_messages, messages)
        internals.wake_the_simulation()
        for (node, content), message_id in zip(contents.items(), ids, strict=False):
            if message_id:
                self.awaited[message_id] = Sent(node, token_of(content))
                self.moved += size(content)

    def collect(self) -> list[tuple[str, Message]]:
        """Return the replies that have come, each with the id of its message, the oldest first."""
        groups: dict[int, list[str]] = {}
        for message_id, (node, _) in self.awaited.items():
            if not self.is_pulling(node):
                groups.setdefault(node * self.apart, []).append(message_id)
        new = [
            _Pull(ids, {self.awaited[i].node for i in ids}, _started(self.grid.pull_messages, ids))
            for ids in groups.values()
        ]
        self.pulls += new
        wait([pull.replies for pull in new or self.pulls], _LOOK_SECONDS)
        ended = [pull for pull in self.pulls if pull.replies.done()]
        self.pulls = [pull for pull in self.pulls if pull not in ended]
        # An error's sender may be the SuperLink, so go by what it replies to.
        came = {r.metadata.reply_to_message_id: r for pull in ended for r in pull.replies.result()}
        self.moved += sum(size(reply.content) for reply in came.values() if reply.has_content())
        return [(message_id, came[message_id]) for message_id in self.awaited if message_id in came]

    def is_pulling(self, node: int) -> bool:
        return any(node in pull.nodes for pull in self.pulls)

    def forget(self, node: int) -> None:
        """Stop waiting for a node. Any other reply that was pulled along with its own is lost too."""
        lost = {i for pull in self.pulls if node in pull.nodes for i in pull.ids}
        self.pulls = [pull for pull in self.pulls if node not in pull.nodes]
        self.awaited = {
            i: to for i, to in self.awaited.items() if to.node != node and i not in lost
        }

    def _result(self, function: Callable[..., Iterable[Any]], *arguments: Any) -> list[Any]:
        result = _started(function, *arguments)
        while not wait([result], _LOOK_SECONDS).done:
            self.keep_waiting()
        return result.result()


def _started(function: Callable[..., Iterable[Any]], *arguments: Any) -> Future[list[Any]]:
    """Call a function on a thread that is left behind if it never returns."""
    result: Future[list[Any]] = Future()

    def call() -> None:
        try:
            result.set_result(list(function(*arguments)))
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    return result
