"""Sending and collecting messages through Flower's Grid, whose calls have no timeout.

A pull lasts as long as a reply is being uploaded, and for ever if its sender gives up. So each runs
on a thread, and is given up only when one of its nodes is gone, or all have moved on to later messages.
"""

import math
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, NamedTuple

from flwr.app import Message, RecordDict
from flwr.serverapp import Grid

from fedbatch.runtimes.flower import internals
from fedbatch.runtimes.flower.records import size, token_of

_LOOK_SECONDS = 0.25
_LAG_SECONDS = 15
"""The time that a pull gets to notice a finished upload. Flower looks every ten seconds at worst."""


class Sent(NamedTuple):
    node: int
    token: str


@dataclass(eq=False)
class _Pull:
    ids: list[str]
    nodes: set[int]
    replies: Future[list[Message]]
    moved_on: set[int] = field(default_factory=set)
    """Those of its nodes that have answered a later message, and so upload nothing for it."""
    ends_at: float = math.inf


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
        self._give_up(lambda pull: pull.ends_at < time.monotonic())
        groups, pulled = dict[int, list[str]](), self._pulled
        for message_id, (node, _) in self.awaited.items():
            if message_id not in pulled:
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

    def close(self, message_id: str, is_answered: bool) -> Sent:
        """Stop waiting for a message. A node answers in order, so its earlier ones are then done or lost."""
        earlier = list(takewhile(message_id.__ne__, self.awaited)) if is_answered else []
        sent, pulled = self.awaited.pop(message_id), self._pulled
        for lost in (i for i in earlier if self.awaited[i].node == sent.node and i not in pulled):
            del self.awaited[lost]
        for pull in (pull for pull in self.pulls if not set(pull.ids).isdisjoint(earlier)):
            pull.moved_on.add(sent.node)
            if pull.moved_on >= pull.nodes:
                pull.ends_at = min(pull.ends_at, time.monotonic() + _LAG_SECONDS)
        return sent

    def forget(self, node: int) -> None:
        """Stop waiting for a node. Any other reply that was pulled along with its own is lost too."""
        self._give_up(lambda pull: node in pull.nodes)
        self.awaited = {i: to for i, to in self.awaited.items() if to.node != node}

    @property
    def _pulled(self) -> set[str]:
        return {message_id for pull in self.pulls for message_id in pull.ids}

    def _give_up(self, is_in_vain: Callable[[_Pull], bool]) -> None:
        for pull in list(filter(is_in_vain, self.pulls)):
            self.pulls.remove(pull)
            self.awaited = {i: to for i, to in self.awaited.items() if i not in pull.ids}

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
