"""Helpers for dealing rows to clients. A deal lists the row numbers of each client."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from clients.data.rows import Rows
from clients.support import streams
from clients.support.arrays import Floats, Ints

_MOST_CLASSES = 100
_BINS = 10


@dataclass(frozen=True)
class Dealt:
    """Some of a file's rows, and which client holds which.

    Attributes:
        indices: Each client's row numbers.
        groups: A number for each row, shared by the rows that belong together, if any do.
    """

    rows: Rows
    indices: list[Ints]
    groups: Ints | None = None

    def held(self, clients: slice = slice(None)) -> Rows:
        return self.rows.take(np.concatenate(self.indices[clients]))


def shuffled(count: int, stream: str, purpose: str) -> Ints:
    draws = streams.fractions(streams.stream_key(stream, purpose), 0, 0, np.arange(count), 0)
    return np.argsort(draws, kind="stable")


def strata(targets: Any, like: Any) -> Ints:
    """Return the class of each target among those of `like`, or its decile where they are many."""
    edges = np.unique(like)
    if len(edges) > _MOST_CLASSES and like.dtype.kind == "f":
        edges = np.quantile(like, np.arange(1, _BINS + 1) / _BINS)
    return np.minimum(np.searchsorted(edges, targets), len(edges) - 1)


def indices_by_client(owners: Ints, M: int) -> list[Ints]:
    ends = np.cumsum(np.bincount(owners, minlength=M))
    return np.split(np.argsort(owners, kind="stable"), ends[:-1])


def deal_by_class(classes: Ints, shares: Floats, stream: str) -> list[Ints]:
    """Return each client's row numbers, given its share of each class as [classes, M]."""
    owners, order = np.zeros(len(classes), np.int64), shuffled(len(classes), stream, "split")
    for label, share in enumerate(shares):
        rows = order[classes[order] == label]
        places = (np.arange(len(rows)) + 0.5) / max(len(rows), 1)
        owners[rows] = np.minimum(np.searchsorted(np.cumsum(share), places), len(share) - 1)
    return indices_by_client(owners, shares.shape[1])
