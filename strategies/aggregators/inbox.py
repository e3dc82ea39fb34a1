"""What reaches the server in a round."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from clients.protocol.client_states import ClientStates
from clients.protocol.replies import Update
from clients.protocol.requests import Train
from clients.protocol.turns import Turns
from clients.support.arrays import Arrays, Floats, joined


@dataclass(frozen=True)
class Inbox:
    """A round's messages, on their way through the aggregator."""

    request: Train
    turns: Turns
    messages: Arrays
    """A row for each listed turn, or if `summed` each lane's weighted sum."""
    summed: bool
    client_changes: Arrays
    """What each listed turn changed of its client's state."""
    kept: ClientStates
    """What the aggregator keeps about each client."""
    discarded: Any = 0.0
    """The number of messages in each lane that were taken for zero."""

    @classmethod
    def of(cls, request: Train, reply: Update, kept: ClientStates) -> "Inbox":
        nothing = dict.fromkeys(request.algorithm.solver.sends, request.x[:0])
        messages = reply.sums or reply.messages or nothing
        return cls(request, request.turns, messages, bool(reply.sums), reply.state, kept)

    @property
    def width(self) -> int:
        """The numbers in one message."""
        return sum(values.shape[1] for values in self.messages.values())

    @property
    def vectors(self) -> Floats:
        """Each message as one vector."""
        return joined(self.messages)

    def stacked(self, lanes: int) -> Iterator[tuple[Any, Floats, Floats]]:
        """Yield lanes that have equally many clients, with their vectors and weights by client."""
        turns, vectors = self.turns, self.vectors
        if turns.lanes is None:
            weights = np.broadcast_to(turns.weights[:, None, None], (len(turns), lanes, 1))
            yield slice(None), vectors.reshape(len(turns), lanes, -1), weights
            return
        counts = np.bincount(turns.lanes, minlength=lanes)
        by_lane, starts = np.argsort(turns.lanes, kind="stable"), np.cumsum(counts) - counts
        for count in np.unique(counts[counts > 0]).tolist():
            own = np.flatnonzero(counts == count)
            rows = by_lane[starts[own] + np.arange(count)[:, None]]
            yield own, vectors[rows], turns.weights[rows, None]
