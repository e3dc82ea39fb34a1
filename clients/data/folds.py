"""Dealing held-out rows into folds, from which a metric's sampling error is estimated."""

import numpy as np

from clients.data.shards import places_within
from clients.support import streams
from clients.support.arrays import Ints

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
    # Small clients begin at folds far apart, so that all folds come out about equally large.
    first = (FOLDS * (np.array(ids) * _GOLDEN % 1)).astype(np.int64)
    return (first[owners] + ranks % np.clip(sizes // fewest, 1, FOLDS)[owners]) % FOLDS
