"""A Grid on which every part of the federation answers every message, or the run fails.

Flower's own gives back whatever arrived in time. Clients keep no state, so this one can ask again.
"""

import math
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, wait
from typing import Any, NamedTuple

from flwr.app import Message, RecordDict
from flwr.common.constant import ErrorCode
from flwr.serverapp import Grid

from clients.support.errors import listed
from fedbatch.base.errors import RunError
from fedbatch.engine import codec
from fedbatch.runtimes.flower import internals
from fedbatch.runtimes.flower.records import size, unpack

RESUME = "The same command resumes from the last finished round."

_PATIENCE_SECONDS = 45
"""Is the wait until a message counts as lost, unless rounds were slow. It doubles each time."""
_REPORT_SECONDS = 1
_ATTEMPTS_WITHOUT_DEADLINE = 3
_HOPELESS = (ErrorCode.CLIENT_APP_RAISED_EXCEPTION, ErrorCode.LOAD_CLIENT_APP_EXCEPTION)


class Terms(NamedTuple):
    nodes: int | None = None
    """Counts the nodes. If it is None, their own configuration says how many they are."""
    deadline: float = math.inf
    """Is the most seconds to wait for all the replies of one round."""


class Fleet:
    """Stands in for the Grid in `Strategy.start`. A node is known by the part that it answers for."""

    def __init__(
        self, grid: Grid, terms: Terms, report: Callable[[str], None], greeting: RecordDict
    ) -> None:
        """A new node gets the `greeting` first, to say which part it is."""
        self.grid, self.deadline, self.report, self.greeting = (
            grid,
            terms.deadline,
            report,
            greeting,
        )
        self.parts = terms.nodes
        self.part_of: dict[int, int] = {}
        self.alive: set[int] = set()
        self.traffic: list[tuple[int, float, int]] = []
        """The nodes, seconds and bytes of each round."""
        self.shortest_wait = 0.001 if self.deadline == math.inf else 0.02
        self._reported_at = -math.inf
        internals.hurry_the_server()

    def ask_all(self, content: RecordDict) -> list[Any]:
        """Return each part's answers to the same content, in the parts' order."""
        return _Exchange(self, {}, content).finish()

    def send_and_receive(self, messages: Iterable[Message], timeout: Any = None) -> list[Any]:
        """Return each part's answers to its own message, which has the part as its destination."""
        own = {message.metadata.dst_node_id: message.content for message in messages}
        return _Exchange(self, own, self.greeting).finish() if own else []

    def tell(self, awaited: Callable[[], str]) -> None:
        """Report which nodes are alive, at most once a second.

        So the launcher knows the server lives.
        """
        if time.monotonic() - self._reported_at >= _REPORT_SECONDS:
            self._reported_at = time.monotonic()
            self.report(f"{len(self.alive)} of {self.parts or '?'} nodes alive{awaited()}")

    def name(self, node: int) -> str:
        part = self.part_of.get(node)
        return f"the node with Flower id {node}" if part is None else f"node {part}"


class _Exchange:
    """One request on its way to each part."""

    def __init__(self, fleet: Fleet, own: Mapping[int, RecordDict], common: RecordDict) -> None:
        """A node gets the `common` content if there is none of its `own`, or its part is unknown."""
        self.fleet, self.own, self.common, self.began = fleet, own, common, time.monotonic()
        slowest = max((seconds for _, seconds, _ in fleet.traffic[-20:]), default=0)
        self.patience = max(_PATIENCE_SECONDS, min(3 * slowest, fleet.deadline / 3))
        if fleet.deadline == math.inf:  # in one process, nothing gets lost
            self.patience = math.inf
        self.replies: dict[int, Any] = {}
        self.moved = 0
        self.awaited: dict[str, tuple[int, int | None]] = {}
        """For each message that may still be answered, has its node and the part that it was for."""
        self.ask_again_at: dict[int, float] = {}
        self.attempts: dict[int, int] = {}
        self.errors: dict[int, str] = {}
        self.look_at = 0.0
        """Is when to look again for nodes that have come, or are due to be asked."""

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.began

    def finish(self) -> list[Any]:
        fleet = self.fleet
        while len(self.replies) != fleet.parts:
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
        fleet.traffic.append((len(self.replies), self.elapsed, self.moved))
        return [self.replies[part] for part in sorted(self.replies)]

    def _waiting_for(self) -> str:
        missing = [str(part) for part in range(self.fleet.parts or 0) if part not in self.replies]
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
            self.fleet.tell(self._waiting_for)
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
            if fleet.part_of.get(node) not in self.replies
            and self.ask_again_at.get(node, 0) <= self.elapsed
        ]
        if not due:
            return
        ttl = None if fleet.deadline == math.inf else fleet.deadline
        parts = [fleet.part_of.get(node) if self.own else None for node in due]
        contents = [self.common if part is None else self.own[part] for part in parts]
        messages = [
            Message(c, node, "train", ttl=ttl) for c, node in zip(contents, due, strict=True)
        ]
        sent = self._call(fleet.grid.push_messages, messages)
        internals.wake_the_simulation()
        for node, part, content, message_id in zip(due, parts, contents, sent, strict=False):
            if message_id:
                attempts = self.attempts.get(node, 0)
                self.awaited[message_id], self.attempts[node] = (node, part), attempts + 1
                self.ask_again_at[node] = self.elapsed + self.patience * 2**attempts
                self.moved += size(content)

    def _receive(self, reply: Message) -> None:
        fleet = self.fleet
        # An error's sender may be the SuperLink, so go by what it replies to.
        node, meant_for = self.awaited.pop(reply.metadata.reply_to_message_id)
        if reply.has_error():
            self.errors[node] = reply.error.reason or f"Flower error {reply.error.code}"
            worn_out = (
                fleet.deadline == math.inf and self.attempts[node] >= _ATTEMPTS_WITHOUT_DEADLINE
            )
            if reply.error.code in _HOPELESS or worn_out:
                raise RunError(f"{fleet.name(node)} failed: {self.errors[node]}")
            self.ask_again_at[node] = self.elapsed + 1
            return
        answer = codec.decode(unpack(reply.content))
        self.moved += size(reply.content)
        if answer["part"] is not None:
            fleet.part_of[node] = answer["part"]
        if "fault" in answer:
            raise RunError(f"{fleet.name(node)} failed: {answer['fault']}")
        fleet.parts = fleet.parts or answer["parts"]
        if answer["parts"] != fleet.parts:
            raise RunError(
                f"{fleet.name(node)} has num-partitions={answer['parts']}, "
                f"but this run has {fleet.parts} nodes"
            )
        if self.own and meant_for != answer["part"]:  # it has only said which part it is
            self.ask_again_at[node] = self.attempts[node] = 0
        else:
            self.replies.setdefault(answer["part"], answer["answers"])

    def _overdue(self) -> str:
        fleet = self.fleet
        limit = f"within the deadline of {fleet.deadline:g} s"
        if not fleet.parts:
            return f"no node {'answered' if self.attempts else 'connected'} {limit}"
        causes = []
        for part in sorted(set(range(fleet.parts)) - self.replies.keys()):
            nodes = [node for node, its in fleet.part_of.items() if its == part]
            if not nodes:
                cause = "never arrived"
            elif fleet.alive.isdisjoint(nodes):
                cause = "went offline and did not come back"
            else:
                cause = "did not reply"
            last_error = next((f" ({self.errors[n]})" for n in nodes if n in self.errors), "")
            causes.append(f"node {part} {cause} {limit}{last_error}")
        return f"{'; '.join(causes)}. {RESUME}"
