"""Finding rows that are copies of one another, and telling them from rows alike by chance."""

import math
import zlib
from typing import Any

import numpy as np
from scipy import sparse

from clients.data.rows import Rows
from clients.data.spellings import plain
from clients.support.arrays import Ints
from clients.support.streams import mixed

_ROWS_AT_ONCE = 4096
_SHARE_OF_COPIES, _SHARE_OF_REPEATS = 0.05, 0.01
"""The least shares of the rows that matter: of copies within a table, and of held-out rows."""
_FALSE_ALARMS = 1e-3


def fingerprints(rows: Rows) -> Any:
    """Return a hash of each row's features and target, whatever the order of the columns."""
    numbers, found = rows.numbers, _hashes(rows.targets) * _weights([""])
    for name, values in rows.text.items():
        found += _hashes(values) * _weights([name])
    weights = _weights(rows.names or range(numbers.shape[1]))
    if sparse.issparse(numbers):
        sums = np.cumsum(np.append(np.uint64(0), _hashes(numbers.data) * weights[numbers.indices]))
        return found + np.diff(sums[numbers.indptr])
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        block = slice(start, start + _ROWS_AT_ONCE)
        found[block] += _hashes(numbers[block]) @ weights
    return found


def _weights(names: Any) -> Any:
    return mixed(np.array([zlib.crc32(f"{name}".encode()) + 1 for name in names], np.uint64)) | 1


def _hashes(values: Any) -> Any:
    """Return a word for each value. It is 0 for the number 0, which sparse rows leave out."""
    if values.dtype.kind != "f":
        words = {value: hash(plain(value)) % 2**64 for value in set(values.tolist())}
        return np.fromiter(map(words.__getitem__, values.tolist()), np.uint64, len(values))
    return mixed((np.nan_to_num(values.astype(np.float64), nan=np.inf) + 0.0).view(np.uint64))


def copies_within(rows: Rows) -> Ints | None:
    """Return each row's first copy, if many rows are copies that chance cannot explain."""
    if rows.shape or sparse.issparse(rows.numbers):
        return None
    _, firsts, kinds = np.unique(fingerprints(rows), return_index=True, return_inverse=True)
    copies, count = len(rows) - len(firsts), len(firsts)
    if copies < _SHARE_OF_COPIES * len(rows):
        return None
    # Columns may depend on each other, so only the three most varied count.
    chances = sorted(
        np.sum((np.unique(column, return_counts=True)[1] / count) ** 2)
        for column in rows.numbers[firsts].T
    )
    expected = math.prod(chances[:3]) * len(rows) ** 2 / 2
    return firsts[kinds] if expected < 0.05 * copies else None


def repeats_beyond_chance(held_out: Any, training: Any) -> int:
    """Return how many held-out rows are training rows, or 0 if chance explains that many.

    Both are `fingerprints`. A new row matches some training row about as often as a training row
    matches another.
    """
    from scipy.special import bdtrc

    distinct, counts = np.unique(training, return_counts=True)
    repeats, twins = int(np.isin(held_out, distinct).sum()), counts[counts > 1].sum()
    if not repeats or repeats < _SHARE_OF_REPEATS * len(held_out):
        return 0
    chance = min((twins + 3 * math.sqrt(2 * twins) + 1) / (len(training) + 1), 1)
    return repeats * bool(bdtrc(repeats - 1, len(held_out), chance) < _FALSE_ALARMS)
