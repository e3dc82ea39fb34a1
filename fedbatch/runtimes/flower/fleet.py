"""Asking Flower's nodes until every one has answered, or the run fails.

Flower's Grid gives back whatever arrived in time. Clients keep no state, so we can ask again.
"""

import math
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from typing import Any, NamedTuple
from uuid import uuid4

from flwr.app import Message
from flwr.common.constant import ErrorCode
from flwr.serverapp import Grid

from clients.support.errors import listed
from fedbatch.base.errors import RESUME, RunError
from fedbatch.engine import codec
from fedbatch.runtimes.flower import internals
from fedbatch.runtimes.flower.messages import Answers, Batch, NodeFailure
from fedbatch.runtimes.flower.orders import Terms
from fedbatch.runtimes.flower.records import pack, size, unpack

_PATIENCE_SECONDS = 45
"""The wait until a message counts as lost, unless rounds were slow. It doubles each time."""
_REPORT_SECONDS = 1
_SIMULATED_ATTEMPTS = 3
_FATAL_ERRORS = (ErrorCode.CLIENT_APP_RAISED_EXCEPTION, ErrorCode.LOAD_CLIENT_APP_EXCEPTION)


class Traffic(NamedTuple):
    """What one round took."""

    nodes: int
    seconds: float
    size: int


class Fleet:
    """The nodes, each known by its partition: the share of the clients that it hosts."""

    def __init__(self, grid: Grid, terms: Terms, report: Callable[[str], None]) -> None:
        self.grid, self.deadline, self.report = grid, terms.deadline, report
        self.partitions = terms.nodes
        self.partition_of: dict[int, int] = {}
        self.alive: set[int] = set()
        self.traffic: list[Traffic] = []
        self.is_simulated = self.deadline == math.inf
        self.shortest_wait = 0.001 if self.is_simulated else 0.02
        self._reported_at = -math.inf
        internals.shorten_backoff()

    def ask_all(self, batch: Batch) -> list[Answers]:
        """Return each partition's answers to the same batch, in their order."""
        return _Exchange(self, [], batch).finish()

    def ask_each(self, batches: list[Batch]) -> list[Answers]:
        """Return each partition's answers to its own batch.

        A new node gets an empty one first, to say which partition it has.
        """
        return _Exchange(self, batches, Batch([])).finish()

    def heartbeat(self, awaited: Callable[[], str]) -> None:
        """Report which nodes are alive, at most once a second. That also shows that the server is."""
        if time.monotonic() - self._reported_at >= _REPORT_SECONDS:
            self._reported_at = time.monotonic()
            self.report(f"{len(self.alive)} of {self.partitions or '?'} nodes alive{awaited()}")

    def name(self, node: int) -> str:
        partition = self.partition_of.get(node)
        return f"the node with Flower id {node}" if partition is None else f"node {partition}"


class _Exchange:
    """One request on its way to each partition."""

    def __init__(self, fleet: Fleet, own: list[Batch], common: Batch) -> None:
        """A node gets the `common` batch if there is none of its `own`, or its partition is unknown."""
        self.common, *self.own = (pack(codec.encode(each), uuid4().hex) for each in (common, *own))
        self.fleet, self.began = fleet, time.monotonic()
        slowest = max((each.seconds for each in fleet.traffic[-20:]), default=0)
        self.patience = max(_PATIENCE_SECONDS, min(3 * slowest, fleet.deadline / 3))
        if fleet.is_simulated:  # in one process, nothing gets lost
            self.patience = math.inf
        self.replies: dict[int, Answers] = {}
        self.moved = 0
        self.awaited: dict[str, tuple[int, int | None]] = {}
        """The node and the partition of each message that may still be answered."""
        self.ask_again_at: dict[int, float] = {}
        self.attempts: dict[int, int] = {}
        self.errors: dict[int, str] = {}
        self.look_at = 0.0
        """The time at which to look again for nodes that have come, or are due to be asked."""

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.began

    def finish(self) -> list[Answers]:
        fleet = self.fleet
        while len(self.replies) != fleet.partitions:
            if self.elapsed > fleet.deadline:
                raise RunError(self._overdue())
            try:
                if self.elapsed >= self.look_at:
                    self._ask()
                time.sleep(min(fleet.shortest_wait + self.elapsed / 20, 0.2))
                ids = list(self.awaited)
                for reply in self._call(fleet.grid.pull_messages, ids) if ids else ():
                    self._receive(reply)
            except TimeoutError:  # a node died while it uploaded, and the Grid waits for the rest
                self.awaited.clear()
                self.ask_again_at.clear()
                self.patience *= 2
        fleet.traffic.append(Traffic(len(self.replies), self.elapsed, self.moved))
        return [self.replies[partition] for partition in sorted(self.replies)]

    def _waiting_for(self) -> str:
        missing = [
            str(partition)
            for partition in range(self.fleet.partitions or 0)
            if partition not in self.replies
        ]
        if self.elapsed < 2 * _REPORT_SECONDS or not missing:
            return ""
        return f", waiting for node{'s' * (len(missing) > 1)} {listed(missing, 5)}"

    def _call(self, function: Callable[..., Iterable[Any]], *arguments: Any) -> list[Any]:
        """Call the Grid on a thread that is left behind if it blocks, since its calls have no timeout."""
        result: Future[list[Any]] = Future()

        def call() -> None:
            try:
                result.set_result(list(function(*arguments)))
            except Exception as error:
                result.set_exception(error)

        threading.Thread(target=call, daemon=True).start()
        limit = min(self.elapsed + self.patience, self.fleet.deadline)
        while True:
            self.fleet.heartbeat(self._waiting_for)
            if wait([result], _REPORT_SECONDS).done:
                return result.result()
            if self.elapsed > limit:
                raise TimeoutError

    def _ask(self) -> None:
        fleet = self.fleet
        if self.look_at or not self.own:  # or else those of the last round will do
            fleet.alive = set(self._call(fleet.grid.get_node_ids))
        self.look_at = self.elapsed + _REPORT_SECONDS / 4
        due = [
            node
            for node in sorted(fleet.alive)
            if fleet.partition_of.get(node) not in self.replies
            and self.ask_again_at.get(node, 0) <= self.elapsed
        ]
        if not due:
            return
        ttl = None if fleet.is_simulated else fleet.deadline
        partitions = [fleet.partition_of.get(node) if self.own else None for node in due]
        contents = [
            self.common if partition is None else self.own[partition] for partition in partitions
        ]
        messages = [
            Message(c, node, "train", ttl=ttl) for c, node in zip(contents, due, strict=True)
        ]
        sent = self._call(fleet.grid.push_messages, messages)
        internals.wake_the_simulation()
        for node, partition, content, message_id in zip(
            due, partitions, contents, sent, strict=False
        ):
            if message_id:
                attempts = self.attempts.get(node, 0)
                self.awaited[message_id], self.attempts[node] = (node, partition), attempts + 1
                self.ask_again_at[node] = self.elapsed + self.patience * 2**attempts
                self.moved += size(content)

    def _receive(self, reply: Message) -> None:
        fleet = self.fleet
        # An error's sender may be the SuperLink, so go by what it replies to.
        node, meant_for = self.awaited.pop(reply.metadata.reply_to_message_id)
        if reply.has_error():
            self.errors[node] = reply.error.reason or f"Flower error {reply.error.code}"
            is_last = fleet.is_simulated and self.attempts[node] >= _SIMULATED_ATTEMPTS
            if reply.error.code in _FATAL_ERRORS or is_last:
                raise RunError(f"{fleet.name(node)} failed: {self.errors[node]}")
            self.ask_again_at[node] = self.elapsed + 1
            return
        answer: Answers | NodeFailure = codec.decode(unpack(reply.content))
        self.moved += size(reply.content)
        if answer.partition is not None:
            fleet.partition_of[node] = answer.partition
        if isinstance(answer, NodeFailure):
            raise RunError(f"{fleet.name(node)} failed: {answer.cause}")
        fleet.partitions = fleet.partitions or answer.partitions
        if answer.partitions != fleet.partitions:
            raise RunError(
                f"{fleet.name(node)} has num-partitions={answer.partitions}, "
                f"but this run has {fleet.partitions} nodes"
            )
        if self.own and meant_for != answer.partition:  # it has only said which partition it has
            self.ask_again_at[node] = self.attempts[node] = 0
        else:
            self.replies.setdefault(answer.partition, answer)

    def _overdue(self) -> str:
        fleet = self.fleet
        limit = f"within the deadline of {fleet.deadline:g} s"
        if not fleet.partitions:
            return f"no node {'answered' if self.attempts else 'connected'} {limit}"
        causes = []
        for partition in sorted(set(range(fleet.partitions)) - self.replies.keys()):
            nodes = [node for node, its in fleet.partition_of.items() if its == partition]
            if not nodes:
                cause = "never arrived"
            elif fleet.alive.isdisjoint(nodes):
                cause = "went offline and did not come back"
            else:
                cause = "did not reply"
            last_error = next((f" ({self.errors[n]})" for n in nodes if n in self.errors), "")
            causes.append(f"node {partition} {cause} {limit}{last_error}")
        return f"{'; '.join(causes)}. {RESUME}"
