"""Asking Flower's nodes until enough of them have answered, or the run fails.

A node is greeted with an empty batch when it is new, back or long silent. It takes its messages in
order, so the answer also shows that an earlier one was lost. Clients keep no state, so we ask again.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from uuid import uuid4

from flwr.app import Message, RecordDict
from flwr.common.constant import ErrorCode
from flwr.serverapp import Grid

from clients.support.errors import listed
from fedbatch.base.errors import RESUME, RunError
from fedbatch.engine import codec
from fedbatch.runtimes.flower.messages import GREETING, Answers, Batch, NodeFailure
from fedbatch.runtimes.flower.orders import Terms
from fedbatch.runtimes.flower.post import Post, Sent
from fedbatch.runtimes.flower.records import pack, unpack

_PATIENCE_SECONDS = 45
"""The silence after which a node is greeted again, unless rounds were slow."""
_NOTICED_SECONDS = 120
"""The time by which Flower has surely noticed a dead node. Until then, its cut upload holds up any
reply that is pulled along with it, and a shorter deadline would blame those nodes too."""
_REPORT_SECONDS = 1
_SIMULATED_ATTEMPTS = 3
_FATAL_ERRORS = (ErrorCode.CLIENT_APP_RAISED_EXCEPTION, ErrorCode.LOAD_CLIENT_APP_EXCEPTION)


@dataclass
class _Node:
    partition: int | None = None
    public_key: bytes = b""
    is_ready: bool = False
    """Whether it has answered a greeting since it was last away, late or in error."""
    greet_at: float = 0.0
    errors: int = 0
    last_error: str = ""


class Fleet:
    """The nodes, each known by its partition: the share of the clients that it hosts."""

    def __init__(self, grid: Grid, terms: Terms, report: Callable[[str], None]) -> None:
        self.deadline, self.partitions, self.report = terms.deadline, terms.nodes, report
        apart = bool(terms.quorum) or self.deadline < _NOTICED_SECONDS
        self.post = Post(grid, apart, self._keep_waiting)
        self.is_simulated = self.deadline == math.inf
        self.nodes: dict[int, _Node] = {}
        """Every node that was ever seen, by Flower's id."""
        self.online: set[int] = set()
        self._seconds, self._looked_at, self._reported_at = [0.0], -math.inf, -math.inf
        self._greeting = pack(codec.encode(Batch([])), GREETING)

    @property
    def ready(self) -> dict[int, int]:
        """The id of the newest node of each partition that can be asked, in the partitions' order."""
        found = ((node.partition or 0, id) for id, node in self.nodes.items() if node.is_ready)
        return dict(sorted(dict(found).items()))

    def public_key(self, partition: int) -> bytes:
        """Return the key with which a partition's node last said that it masks."""
        own = [node for node in self.nodes.values() if node.partition == partition]
        return max(reversed(own), key=lambda node: node.is_ready).public_key

    def present(self, quorum: int | None = None, patient: bool = False) -> list[int]:
        """Return the partitions that can be asked, once all can, or a `quorum`.

        If `patient`, a quorum is enough only at the deadline.
        """

        def is_over() -> bool:
            is_enough = quorum and (not patient or self._elapsed > self.deadline)
            return len(self.ready) >= ((is_enough and quorum) or self.partitions or 1)

        self._wait({}, is_over)
        return list(self.ready)

    def ask(
        self,
        batches: dict[int, Batch],
        quorum: int | None = None,
        settles: Callable[[Answers], object] = lambda _: False,
    ) -> dict[int, Answers]:
        """Return each partition's answers to its batch, or stop at the first that `settles` the matter.

        With a `quorum`, return fewer when the others are away or late, once so many can be asked anew.
        """

        def is_over() -> bool:
            missing = batches.keys() - self._replies.keys()
            if not missing or any(map(settles, self._replies.values())):
                return True
            if quorum and self._elapsed > self.deadline and len(self._replies) >= quorum:
                for node in (node for node in self.nodes.values() if node.partition in missing):
                    node.is_ready, node.greet_at = False, 0.0
            return bool(quorum and missing.isdisjoint(self.ready) and len(self.ready) >= quorum)

        self._wait(batches, is_over)
        self._seconds = [*self._seconds[-20:], self._elapsed]
        return dict(sorted(self._replies.items()))

    @property
    def _elapsed(self) -> float:
        return time.monotonic() - self._began

    def _wait(self, batches: dict[int, Batch], is_over: Callable[[], bool]) -> None:
        self._began, self._token, self._replies = (
            time.monotonic(),
            uuid4().hex,
            dict[int, Answers](),
        )
        self._contents = {p: pack(codec.encode(b), self._token) for p, b in batches.items()}
        while not is_over():
            if self._elapsed > self.deadline and not is_over():
                raise RunError(self._overdue())
            self._look()
            self._send()
            self._heartbeat()
            time.sleep(min((0.001 if self.is_simulated else 0.02) + self._elapsed / 20, 0.2))
            for message_id, reply in self.post.collect():
                self._receive(message_id, reply)

    def _look(self) -> None:
        if time.monotonic() - self._looked_at < _REPORT_SECONDS / 4:
            return
        before, self.online, self._looked_at = self.online, self.post.online(), time.monotonic()
        for id in before - self.online:
            self.nodes[id].is_ready, self.nodes[id].greet_at = False, 0.0
            self.post.forget(id)
        for id in sorted(self.online - self.nodes.keys()):
            self.nodes[id] = _Node()

    def _send(self) -> None:
        """Send each node its batch, unless that is on its way, or else a greeting that is due."""
        awaited, now, due = (
            set(self.post.awaited.values()),
            time.monotonic(),
            dict[int, RecordDict](),
        )
        unanswered = self._contents.keys() - self._replies.keys()
        asked = {id: self._contents[p] for p, id in self.ready.items() if p in unanswered}
        for id, node in ((id, self.nodes[id]) for id in sorted(self.online)):
            if id in asked and Sent(id, self._token) not in awaited:
                due[id] = asked[id]
            elif (id in asked or not node.is_ready) and node.greet_at <= now:
                due[id] = self._greeting
        patience = max(_PATIENCE_SECONDS, min(3 * max(self._seconds), self.deadline / 3))
        for id in due:  # in one process, nothing gets lost
            self.nodes[id].greet_at = math.inf if self.is_simulated else now + patience
        if due:
            self.post.send(due, None if self.is_simulated else self.deadline)

    def _receive(self, message_id: str, reply: Message) -> None:
        id, token = self.post.close(message_id, reply.has_content())
        if token not in (GREETING, self._token):  # its round has gone on without it
            return
        node = self.nodes[id]
        if reply.has_error():
            node.last_error = reply.error.reason or f"Flower error {reply.error.code}"
            node.is_ready, node.greet_at, node.errors = False, time.monotonic() + 1, node.errors + 1
            is_last = self.is_simulated and node.errors >= _SIMULATED_ATTEMPTS
            if reply.error.code in _FATAL_ERRORS or is_last:
                raise RunError(f"{self._name(id)} failed: {node.last_error}")
            return
        answers = self._answers(id, reply)
        node.is_ready, node.public_key = True, answers.public_key
        if token == self._token:
            node.errors = 0
            self._replies.setdefault(answers.partition, answers)

    def _answers(self, id: int, reply: Message) -> Answers:
        try:
            answer: Answers | NodeFailure = codec.decode(unpack(reply.content))
            self.nodes[id].partition = answer.partition
        except (ValueError, TypeError, KeyError, AttributeError, StopIteration):
            cause = "it does not run this build of fedbatch, as every node must"
            raise RunError(f"{self._name(id)} failed: {cause}") from None
        if isinstance(answer, NodeFailure):
            raise RunError(f"{self._name(id)} failed: {answer.cause}")
        self.partitions = self.partitions or answer.partitions
        if answer.partitions != self.partitions:
            raise RunError(
                f"{self._name(id)} has num-partitions={answer.partitions}, "
                f"but this run has {self.partitions} nodes"
            )
        return answer

    def _name(self, id: int) -> str:
        partition = self.nodes[id].partition
        return f"the node with Flower id {id}" if partition is None else f"node {partition}"

    @property
    def _missing(self) -> list[int]:
        if self._contents:
            return sorted(self._contents.keys() - self._replies.keys())
        return sorted(set(range(self.partitions or 0)) - self.ready.keys())

    def _keep_waiting(self) -> None:
        self._heartbeat()
        if self._elapsed > self.deadline + _PATIENCE_SECONDS:
            raise RunError(f"the SuperLink does not answer. {RESUME}")

    def _heartbeat(self) -> None:
        """Report which nodes are alive, at most once a second. That also shows that the server is."""
        if time.monotonic() - self._reported_at < _REPORT_SECONDS:
            return
        self._reported_at, missing = time.monotonic(), self._missing
        # A node that has restarted is online under its old id too, for a while.
        alive = {self.nodes[id].partition for id in self.online} - {None}
        text = f"{len(alive)} of {self.partitions or '?'} nodes alive"
        left_out = sorted(set(range(self.partitions or 0)) - self._contents.keys())
        if missing and self._elapsed >= 2 * _REPORT_SECONDS:
            text += f", waiting for {_named(missing)}"
        elif self._contents and left_out:
            text += f", without {_named(left_out)}"
        self.report(text)

    def _overdue(self) -> str:
        limit, causes = f"within the deadline of {self.deadline:g} s", []
        if not self.partitions:
            return f"no node {'answered' if self.nodes else 'connected'} {limit}"
        for partition in self._missing:
            own = {id: node for id, node in self.nodes.items() if node.partition == partition}
            if not own:
                cause = "never arrived"
            elif self.online.isdisjoint(own):
                cause = "went offline and did not come back"
            else:
                cause = "did not reply"
            error = next((f" ({node.last_error})" for node in own.values() if node.last_error), "")
            causes.append(f"node {partition} {cause} {limit}{error}")
        return f"{'; '.join(causes)}. {RESUME}"


def _named(partitions: list[int]) -> str:
    return f"node{'s' * (len(partitions) > 1)} {listed(map(str, partitions), 5)}"
