"""Clients' features and targets, in one pair of arrays."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from clients.support.arrays import Floats, Ints


@dataclass(frozen=True)
class Shards:
    """Client i holds `sizes[i]` rows from `starts[i]` on. Either all share them, or none do."""

    features: Any
    targets: Floats
    starts: Ints
    sizes: Ints

    def rows_of(self, client: int) -> slice:
        return slice(self.starts[client], self.starts[client] + self.sizes[client])

    def of(self, client: int) -> tuple[Any, Floats]:
        return self.features[self.rows_of(client)], self.targets[self.rows_of(client)]

    def row_weights(self, weights: Floats) -> Floats:
        """Return each row's weight in the sum of the clients' mean losses."""
        if not self.starts.any():
            return np.full(len(self.targets), weights.sum() / len(self.targets))
        return np.repeat(weights / self.sizes, self.sizes)

    @cached_property
    def apart(self) -> "Shards":
        """The same sparse rows with columns of their own for each client, for all models end to end."""
        rows, width = self.features.shape
        shifts = np.repeat(width * np.arange(len(self.sizes)), self.sizes)
        columns = self.features.indices + np.repeat(shifts, np.diff(self.features.indptr))
        arrays = self.features.data, columns, self.features.indptr
        return replace(self, features=type(self.features)(arrays, (rows, width * len(self.sizes))))

    def sums(self, values: Floats) -> Floats:
        """Return each client's sum, given a value for each row."""
        running = np.concatenate([np.zeros((1, *values.shape[1:])), np.cumsum(values, axis=0)])
        return running[self.starts + self.sizes] - running[self.starts]


def shared(features: Any, targets: Floats, ids: range) -> Shards:
    """Return shards in which every client samples all the rows."""
    return Shards(features, targets, np.zeros(len(ids), np.int64), np.full(len(ids), len(targets)))


def in_turn(features: Any, targets: Floats, sizes: list[int] | Ints) -> Shards:
    """Return shards in which each client's rows follow those of the one before."""
    return Shards(features, targets, np.cumsum(sizes) - np.array(sizes), np.array(sizes))


def places_within(sizes: Ints) -> Ints:
    """Return each item's place in its own run, for runs of these sizes laid end to end."""
    return np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
