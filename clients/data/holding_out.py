"""Setting shares of the rows aside, so that rows which belong together stay on one side."""

import hashlib
from typing import Any

import numpy as np
from scipy import sparse

from clients.data.dealing import indices_by_client, shuffled
from clients.data.spellings import plain
from clients.support.arrays import Ints

Shares = dict[str, float]
"""The shares of `test` and `validation` rows, where they are shares."""


def by_row(clients: list[Ints], shares: Shares, stream: str, purpose: str) -> dict[str, list[Ints]]:
    """Return each client's rows of each role, `training` among them. Each keeps a row to train on."""
    rank = np.argsort(shuffled(sum(map(len, clients)), stream, purpose))
    parts: dict[str, list[Ints]] = {role: [] for role in ("training", *shares)}
    for own in clients:
        left = own[np.argsort(rank[own])]
        for role, share in shares.items():
            aside, left = np.split(left, [min(round(share * len(own)), len(left) - 1)])
            parts[role].append(aside)
        parts["training"].append(left)
    return parts


def by_group(groups: Ints, owners: Ints, shares: Shares, stream: str, purpose: str) -> Any:
    """Return each row's role. Each client sets aside whole groups, as near its shares as they allow.

    A group with rows at several clients goes by the client of its first row.
    """
    _, firsts, places, sizes = np.unique(groups, True, True, True)
    order = shuffled(len(firsts), stream, purpose)
    middles = np.ones(len(firsts))
    for own in indices_by_client(owners[firsts[order]], owners.max() + 1):
        own, ends = order[own], np.cumsum(sizes[order[own]])
        middles[own[:-1]] = (ends - sizes[own] / 2)[:-1] / ends[-1:]  # the last always trains
    return _roles(middles, shares)[places]


def by_id(ids: Any, shares: Shares, stream: str) -> Any:
    """Return each row's role by its id alone, so that sites agree on it without talking."""
    names = [plain(name) or f"\0{row}" for row, name in enumerate(ids.tolist())]
    words = {name: hashlib.sha256(f"{stream} {name}".encode()).digest()[:6] for name in set(names)}
    return _roles(np.array([int.from_bytes(words[name]) / 2**48 for name in names]), shares)


def _roles(fractions: Any, shares: Shares) -> Any:
    edges = np.cumsum(list(shares.values()))
    return np.array([*shares, "training"])[np.searchsorted(edges, fractions, "right")]


def numbered(ids: Any) -> Ints:
    """Return, for each row, the first row that has its id. A row without one stands alone."""
    first: dict[Any, int] = {}
    places = [first.setdefault(name or row, row) for row, name in enumerate(ids.tolist())]
    return np.array(places, np.int64)


def joined(first: Ints, second: Ints) -> Ints:
    """Return the finest groups that keep two groupings whole. In each, a row points to its first."""
    from scipy.sparse.csgraph import connected_components

    rows = np.arange(len(first))
    links = sparse.coo_array(
        (np.ones(2 * len(rows)), (np.tile(rows, 2), np.r_[first, second])), (len(rows),) * 2
    )
    _, firsts, places = np.unique(connected_components(links)[1], True, True)
    return firsts[places]
