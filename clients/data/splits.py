"""Partitioning rows among clients. A partition lists the row indices of each client."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from clients.support import streams
from clients.support.arrays import Floats, Ints

_MOST_CLASSES = 100
_BINS = 10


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

    def sums(self, values: Floats) -> Floats:
        """Return each client's sum, given a value for each row."""
        running = np.concatenate([np.zeros((1, *values.shape[1:])), np.cumsum(values, axis=0)])
        return running[self.starts + self.sizes] - running[self.starts]


def shared(features: Any, targets: Floats, ids: range) -> Shards:
    """Return shards in which every client samples all the rows."""
    return Shards(features, targets, np.zeros(len(ids), np.int64), np.full(len(ids), len(targets)))


def in_turn(features: Any, targets: Floats, sizes: list[int]) -> Shards:
    """Return shards in which each client's rows follow those of the one before."""
    return Shards(features, targets, np.cumsum(sizes) - np.array(sizes), np.array(sizes))


def shuffled(count: int, stream: str, purpose: str) -> Ints:
    draws = streams.fractions(streams.stream_key(stream, purpose), 0, 0, np.arange(count), 0)
    return np.argsort(draws, kind="stable")


def mixed_partition(targets: Any, M: int, heterogeneity: float, stream: str) -> list[Ints]:
    """Deal a share `heterogeneity` of the rows sorted by target, and the rest at random.

    Sizes differ by one row at most.
    """
    n = len(targets)
    to_sort, rest = np.split(shuffled(n, stream, "split"), [round(heterogeneity * n)])
    in_order = np.array_split(to_sort[np.argsort(targets[to_sort], kind="stable")], M)
    room = [n // M + (client < n % M) - len(rows) for client, rows in enumerate(in_order)]
    at_random = np.split(rest, np.cumsum(room)[:-1])
    return [np.concatenate(parts) for parts in zip(in_order, at_random, strict=True)]


def strata(targets: Any, like: Any) -> Ints:
    """Return the class of each target among those of `like`, or its decile where they are many."""
    edges = np.unique(like)
    if len(edges) > _MOST_CLASSES and like.dtype.kind == "f":
        edges = np.quantile(like, np.arange(1, _BINS + 1) / _BINS)
    return np.minimum(np.searchsorted(edges, targets), len(edges) - 1)


def dirichlet_partition(targets: Any, M: int, alpha: float, stream: str) -> list[Ints]:
    """Deal each class in shares drawn from Dirichlet(alpha). No client is left empty."""
    from scipy import special

    classes = strata(targets, targets)
    key = streams.stream_key(stream, "shares")
    first, second = streams.uniforms(
        key, np.arange(classes.max() + 1)[:, None], np.arange(M), 0, 2
    ).transpose(2, 0, 1)
    # In logarithms, since a gamma draw with a tiny alpha is 0 in floating point.
    shares = special.softmax(
        np.log(special.gammaincinv(alpha + 1, first)) + np.log(second) / alpha, axis=1
    )
    owners = _owners(classes, shares, stream)
    sizes = np.bincount(owners, minlength=M)
    for empty in np.flatnonzero(sizes == 0):
        donor = sizes.argmax()
        owners[np.argmax(owners == donor)], sizes[donor] = empty, sizes[donor] - 1
    return indices_by_client(owners, M)


def partition_like(targets: Any, training: Any, row_indices: list[Ints], stream: str) -> list[Ints]:
    """Deal test rows so that each client's classes match those of its training rows."""
    classes = strata(training, training)
    counts = (
        np.array([np.bincount(classes[own], minlength=classes.max() + 1) for own in row_indices]).T
        + 1e-12
    )
    owners = _owners(strata(targets, training), counts / counts.sum(axis=1, keepdims=True), stream)
    return indices_by_client(owners, len(row_indices))


def indices_by_client(owners: Ints, M: int) -> list[Ints]:
    return np.split(
        np.argsort(owners, kind="stable"), np.cumsum(np.bincount(owners, minlength=M))[:-1]
    )


def _owners(classes: Ints, shares: Floats, stream: str) -> Ints:
    """Return the client of each row, given each class's [M] shares."""
    owners, order = np.zeros(len(classes), np.int64), shuffled(len(classes), stream, "split")
    for label, share in enumerate(shares):
        rows = order[classes[order] == label]
        places = (np.arange(len(rows)) + 0.5) / max(len(rows), 1)
        owners[rows] = np.minimum(np.searchsorted(np.cumsum(share), places), len(share) - 1)
    return owners
