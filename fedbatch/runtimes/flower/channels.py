"""Putting requests to the nodes in the clear, and making one reply of theirs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from clients.objectives._keys import hosted
from clients.protocol.replies import Evaluation, OwnModels
from clients.protocol.requests import Request, Train, with_turns
from fedbatch.runtimes.flower.fleet import Fleet
from fedbatch.runtimes.flower.messages import Batch, Work
from fedbatch.scenario.problem import Problem


@dataclass(frozen=True)
class Ask:
    """A request about a problem with M clients, or with a number that is not yet known for M = 0."""

    problem: Problem
    digests: dict[str, str]
    request: Request
    M: int = 0
    masking: dict[str, Any] = field(default_factory=dict)
    """The further fields of its `MaskedRequest`."""

    def for_node(self, node: int, nodes: int) -> Request:
        """Return the request without the turns and the state of other nodes' clients."""
        return with_turns(self.request, partial(_only, hosted(self.M, node, nodes)))


class Channel:
    """The server sees each node's reply."""

    def __init__(self, fleet: Fleet, deployed: bool) -> None:
        self.fleet, self.deployed = fleet, deployed

    @property
    def nodes(self) -> int:
        return self.fleet.partitions or 1

    def replies(
        self, asks: dict[str, Ask], present: Sequence[int], quorum: int | None = None
    ) -> dict[str, Any] | None:
        """Return the reply of these nodes to each request, or None if a quorum has lost one of them."""
        batches = {}
        for node in present:
            requests = {name: ask.for_node(node, self.nodes) for name, ask in asks.items()}
            batches[node] = Batch(list(as_work(asks, requests)), self.deployed)
        answers = self.fleet.ask(batches, quorum)
        if len(answers) < len(present):
            return None
        return {
            name: merged([own.replies[name] for own in answers.values() if name in own.replies])
            for name in asks
        }


def as_work(asks: dict[str, Ask], requests: dict[str, Any]) -> Iterator[Work]:
    """Yield a node's requests, by the problem that they are about."""
    by_problem: dict[str, Work] = {}
    for name, request in requests.items():
        text = asks[name].problem.model_dump_json()
        work = by_problem.setdefault(text, Work(text, {}, {}))
        work.digests.update(asks[name].digests)
        work.requests[name] = request
    yield from by_problem.values()


def merged(replies: list[Any]) -> Any:
    return replies[0] and replies[0].merge(replies)


def with_gaps(reply: Any, absent: Sequence[int]) -> Any:
    """Return a reply with a place for each absent client, wherever it lists the clients."""
    if not (absent and isinstance(reply, Evaluation)):
        return reply
    places = np.array(absent) - np.arange(len(absent))
    for tally in (*reply.held_out.values(), *reply.by_fold.values()):
        tally.by_client.update({n: np.insert(v, places, 0, 0) for n, v in tally.by_client.items()})
    if not (own := reply.models):
        return reply
    buffers = None if own.buffers is None else np.insert(own.buffers, places, np.nan, 0)
    return replace(reply, models=OwnModels(np.insert(own.x, places, np.nan, 0), buffers))


def _only(clients: range, request: Train) -> Train:
    return replace(request.for_clients(clients), algorithm=None)
