"""A share `heterogeneity` of the rows is dealt sorted by target, and the rest at random."""

from typing import Any, Literal

import numpy as np

from clients.data.dealing import shuffled
from clients.data.rows import Rows
from clients.data.splits.base import Clients, Split
from clients.support.arrays import Ints


class MixedSplit(Split):
    kind: Literal["mixed"] = "mixed"

    uses_heterogeneity = splits_populations = True

    def deal(self, rows: Rows, clients: Clients) -> list[Ints]:
        return mixed_partition(rows.targets, clients.M, clients.heterogeneity, clients.stream)


def mixed_partition(targets: Any, M: int, heterogeneity: float, stream: str) -> list[Ints]:
    """Return each client's row numbers. Their counts differ by one at most."""
    n = len(targets)
    to_sort, rest = np.split(shuffled(n, stream, "split"), [round(heterogeneity * n)])
    in_order = np.array_split(to_sort[np.argsort(targets[to_sort], kind="stable")], M)
    room = [n // M + (client < n % M) - len(rows) for client, rows in enumerate(in_order)]
    at_random = np.split(rest, np.cumsum(room)[:-1])
    return [np.concatenate(parts) for parts in zip(in_order, at_random, strict=True)]
