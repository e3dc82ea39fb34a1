"""Who works in a round. A turn is one client's work in one lane."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from clients.support.arrays import Floats, Ints


@dataclass(frozen=True)
class Turns:
    """A round's turns, in the order of their clients. Absent clients have none."""

    clients: Ints
    counts: Ints
    """The number of samples that each turn draws."""
    weights: Floats
    lanes: Ints | None = None
    """Each turn's lane, or None where each of the clients has a turn in every lane."""

    @classmethod
    def from_weights(cls, weights: Floats, counts: Ints) -> "Turns":
        """Return a turn for each weight in [M, lanes] that is not zero."""
        clients, lanes = np.nonzero(weights)
        counts = np.broadcast_to(counts.reshape(len(weights), -1), weights.shape)
        return cls(clients, counts[clients, lanes], weights[clients, lanes], lanes)

    def __len__(self) -> int:
        return len(self.clients)

    def listed(self, lanes: int) -> "Turns":
        """Return the same turns with an entry for each client and lane."""
        if self.lanes is not None:
            return self
        clients, counts = np.repeat(self.clients, lanes), np.repeat(self.counts, lanes)
        return Turns(
            clients, counts, np.repeat(self.weights, lanes), np.tile(np.arange(lanes), len(self))
        )

    def take(self, which: Any) -> "Turns":
        lanes = None if self.lanes is None else self.lanes[which]
        return Turns(self.clients[which], self.counts[which], self.weights[which], lanes)

    def by_client(self) -> Iterator[tuple[int, slice]]:
        """Yield each client's number, and where its entries lie."""
        edges = [0, *(np.flatnonzero(np.diff(self.clients)) + 1).tolist(), len(self)]
        for start, end in pairwise(edges) if len(self) else ():
            yield int(self.clients[start]), slice(start, end)

    def totals(self, values: Any, lanes: int) -> Any:
        """Return each lane's sum of a number for each entry, or of 1 for None, as [lanes, 1] or as one for all."""
        if self.lanes is None:
            return float(len(self) if values is None else values.sum())
        return np.bincount(self.lanes, values, lanes).astype(float)[:, None]

    def largest(self, values: Any, lanes: int) -> Any:
        """Return each lane's largest of a number for each entry, or 0 if it has none, likewise."""
        if self.lanes is None:
            return float(values.max())
        largest = np.zeros(lanes, values.dtype)
        np.maximum.at(largest, self.lanes, values)
        return largest[:, None].astype(float)

    def weighing_as(self, others: "Turns", lanes: int) -> "Turns":
        """Return the listed turns, with each lane's weights scaled to the sum of the others'."""
        before, after = (each.totals(each.weights, lanes)[self.lanes, 0] for each in (others, self))
        return Turns(self.clients, self.counts, self.weights * before / after, self.lanes)

    def add_weighted(self, total: Floats, values: Floats) -> None:
        """Add each listed turn's row to its lane's, in an order that no block size changes."""
        assert self.lanes is not None
        weighted, width = self.weights[:, None] * values, total.shape[1]
        if len(self) and self.clients[0] == self.clients[-1]:
            total[self.lanes] += weighted
        else:
            places = self.lanes[:, None] * width + np.arange(width)
            np.add.at(total.reshape(-1), places.ravel(), weighted.ravel())
