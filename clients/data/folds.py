"""Dealing held-out rows into folds, from which a metric's sampling error is estimated."""

import numpy as np

from clients.data.shards import places_within
from clients.support import streams
from clients.support.arrays import Floats, Ints

FOLDS = 20
ROWS_A_SITES_FOLD = 5
"""The fewest rows that a site puts into a fold, so that no sum that it sends is one row's."""
_GOLDEN = (5**0.5 - 1) / 2


def dealt_folds(sizes: Ints, ids: range, stream: str, fewest: int = 1) -> Ints:
    """Return the fold of each row of these clients, whichever node holds them.

    Each client deals its rows at random into as many folds as it can fill with `fewest` rows.
    """
    owners = np.repeat(np.arange(len(sizes)), sizes)
    places = places_within(sizes)
    draws = streams.fractions(streams.stream_key(stream, "folds"), 0, ids.start + owners, places, 0)
    ranks = np.empty_like(places)
    ranks[np.lexsort((draws, owners))] = places
    return (first_folds(ids)[owners] + ranks % np.clip(sizes // fewest, 1, FOLDS)[owners]) % FOLDS


def first_folds(ids: range) -> Ints:
    """Return where each client's folds begin: far apart, so that all come out about equally large."""
    return (FOLDS * (np.array(ids) * _GOLDEN % 1)).astype(np.int64)


def joined_sites(groups: Floats) -> tuple[Ints, list[int]]:
    """Return each site's shift along the folds, and the sites whose own sums must stay untold.

    `groups` counts their held-out rows. A site with too few shares its one fold with others, who stay
    untold too, since its sum could otherwise be had by subtraction.
    """
    pools, shifts = list[list[int]](), np.zeros(len(groups), np.int64)
    for site in np.argsort(groups, kind="stable")[(groups == 0).sum() :].tolist():
        is_small = groups[site] < ROWS_A_SITES_FOLD
        if pools and groups[pools[-1]].sum() < ROWS_A_SITES_FOLD:
            pools[-1].append(site)
        elif is_small:
            pools.append([site])
    if pools[1:] and groups[pools[-1]].sum() < ROWS_A_SITES_FOLD:
        pools[-2:] = [pools[-2] + pools[-1]]
    first = first_folds(range(len(groups)))
    for pool in pools:
        shifts[pool] = first[pool[-1]] - first[pool]
    return shifts, sorted(site for pool in pools for site in pool)


def shared_folds(groups: Floats) -> tuple[Ints, int]:
    """Return each site's shift along the folds, and the number of folds that at least two sites then fill."""
    second_largest = int(np.sort(groups)[-2:][0])
    return -first_folds(range(len(groups))), min(max(second_largest // ROWS_A_SITES_FOLD, 1), FOLDS)
