"""The models of some lanes at one round, and the best of them so far."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from clients.protocol.turns import Turns
from clients.support.arrays import Arrays, Floats, rows_of
from fedbatch.metrics.metric import Metric
from strategies.federation.costs import Costs
from strategies.federation.server import ServerState


@dataclass(frozen=True)
class Snapshot:
    """All that an evaluation needs. Each array has the lanes as its first axis."""

    x: Floats
    buffers: Floats | None
    clients: Arrays
    """The clients' state as [lanes, M, ...], if they have models of their own."""

    @classmethod
    def of(cls, x: Floats, state: ServerState, everyone: Turns | None) -> "Snapshot":
        """Return that of the first lanes, which have the outputs x."""
        lanes, clients = len(x), Arrays()
        if everyone:
            for name, rows in state.clients.of(everyone.listed(lanes)).items():
                clients[name] = rows.reshape(len(everyone), lanes, *rows.shape[1:]).swapaxes(0, 1)
        return cls(x, None if state.buffers is None else state.buffers[:lanes], clients)

    def first(self, lanes: int) -> "Snapshot":
        buffers = None if self.buffers is None else self.buffers[:lanes]
        return Snapshot(self.x[:lanes], buffers, rows_of(self.clients, slice(lanes)))

    @property
    def by_turn(self) -> Arrays:
        """The clients' state as a request has it."""
        return {
            name: rows.swapaxes(0, 1).reshape(len(rows) * rows.shape[1], *rows.shape[2:])
            for name, rows in self.clients.items()
        }

    def where(self, kept: Any, other: "Snapshot") -> "Snapshot":
        """Return it in the lanes that are `kept`, and the other in the rest."""
        buffers = None if self.buffers is None else _where(kept, self.buffers, other.buffers)
        clients = {name: _where(kept, v, other.clients[name]) for name, v in self.clients.items()}
        return Snapshot(_where(kept, self.x, other.x), buffers, clients)


@dataclass(frozen=True)
class Moment:
    """Each lane's models at one point of the curves, and what it had spent by then."""

    index: int
    models: Snapshot
    costs: Costs

    def where(self, kept: Any, other: "Moment") -> "Moment":
        costs = (
            np.where(kept[:, None], *pair) for pair in zip(self.costs, other.costs, strict=True)
        )
        return Moment(self.index, self.models.where(kept, other.models), Costs(*costs))


@dataclass(frozen=True)
class Best:
    """Each lane's models and metrics at its best round so far."""

    models: Snapshot
    metrics: Arrays

    def or_later(self, later: "Best", metric: Metric) -> "Best":
        """Return in each lane the one that is better by this metric, and the earlier in a tie."""
        ours, theirs = (metric.error(each.metrics[metric.name]) for each in (self, later))
        kept = ~(theirs + 1e-12 * abs(theirs) < ours)  # so that rounding decides on no runtime
        metrics = {name: _where(kept, v, later.metrics[name]) for name, v in self.metrics.items()}
        return Best(self.models.where(kept, later.models), metrics)


def _where(lanes: Any, first: Any, second: Any) -> Floats:
    return np.where(lanes.reshape(-1, *[1] * (first.ndim - 1)), first, second)
