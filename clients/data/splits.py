"""Dealing rows to clients."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from clients import streams
from clients.arrays import Floats, Ints


@dataclass(frozen=True)
class Shards:
    """Client i holds `sizes[i]` rows from `starts[i]` on. Either all share them, or none do."""

    features: sparse.csr_array
    targets: Floats
    starts: Ints
    sizes: Ints

    def of(self, client: int) -> tuple[sparse.csr_array, Floats]:
        rows = slice(self.starts[client], self.starts[client] + self.sizes[client])
        return self.features[rows], self.targets[rows]

    def row_weights(self, weights: Floats) -> Floats:
        """Each row's weight in the sum of the clients' mean losses."""
        if not self.starts.any():
            return np.full(len(self.targets), weights.sum() / len(self.targets))
        return np.repeat(weights / self.sizes, self.sizes)


def shared(features: sparse.csr_array, targets: Floats, ids: range) -> Shards:
    """Every client samples all the rows."""
    return Shards(features, targets, np.zeros(len(ids), np.int64), np.full(len(ids), len(targets)))


def dealt(features: sparse.csr_array, targets: Floats, hands: list[Ints]) -> Shards:
    """Client i holds the rows `hands[i]`."""
    rows, sizes = np.concatenate(hands), np.array([len(hand) for hand in hands])
    return Shards(features[rows], targets[rows], np.cumsum(sizes) - sizes, sizes)


def mixed_hands(targets: Floats, M: int, heterogeneity: float, stream: str) -> list[Ints]:
    """A share `heterogeneity` of the rows is dealt sorted by target, the rest at random.

    Sizes differ by one row at most.
    """
    n = len(targets)
    draws = streams.fractions(streams.stream_key(stream, "split"), 0, 0, np.arange(n), 0)
    to_sort, rest = np.split(np.argsort(draws, kind="stable"), [round(heterogeneity * n)])
    in_order = np.array_split(to_sort[np.argsort(targets[to_sort], kind="stable")], M)
    room = [n // M + (client < n % M) - len(rows) for client, rows in enumerate(in_order)]
    at_random = np.split(rest, np.cumsum(room)[:-1])
    return [np.concatenate(parts) for parts in zip(in_order, at_random, strict=True)]
