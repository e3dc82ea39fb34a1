"""Finding the rows of a table that only add up the others."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from clients.data.rows import Rows
from clients.support.arrays import Floats

_LABEL = re.compile(r"\b(?:(?:sub)?totale?s?|sum|summe|gesamt\w*)\b", re.IGNORECASE)
_LABEL_COLUMNS = 3
_ROUNDING = 1e-3
"""The share by which a total may be off, since a spreadsheet saves numbers as it shows them."""


def total_rows(cells: pd.DataFrame, rows: Rows) -> NDArray[np.bool_]:
    """Return which rows are totals: those that say so and hold a sum, and a last row of sums."""
    columns = [*rows.numbers.T, *[rows.targets] * (rows.targets.dtype.kind == "f")]
    found = _labelled(cells)[slice(None) if rows.places is None else rows.places]
    # Small numbers add up by chance, so the word counts only if each of its rows holds a sum.
    if found.any() and not np.any([_are_sums(each, found) for each in columns], axis=0).all():
        found[:] = False
    if len(rows) and not found[-1]:
        filled = [each for each in columns if np.nan_to_num(each[-1])]
        found[-1] = len(filled) > 1 and all(_ends_in_its_sum(each[~found]) for each in filled)
    return found


def _ends_in_its_sum(column: Floats) -> bool:
    """Return whether the last number is the sum of the others, and not the end of a doubling series."""
    doubles = len(column) > 2 and column[-1] == 2 * column[-2] == 4 * column[-3]
    return bool(_are_sums(column, np.arange(len(column)) == len(column) - 1)[0] and not doubles)


def _are_sums(column: Floats, suspects: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return whether each suspect is the sum of all other rows, or of those since the last one."""
    terms, values = np.where(suspects | np.isnan(column), 0, column), column[suspects]
    running, counts = np.cumsum(terms), np.cumsum(terms != 0)
    since, terms_since = (np.diff(each[suspects], prepend=0) for each in (running, counts))
    of_some, of_all = (np.isclose(values, each, _ROUNDING, 0) for each in (since, running[-1]))
    return (values != 0) & ((of_some & (terms_since > 1)) | (of_all & (counts[-1] > 2)))


def _labelled(cells: pd.DataFrame) -> NDArray[np.bool_]:
    found = np.zeros(len(cells), bool)
    for position in [i for i, kind in cells.dtypes.items() if kind.kind == "O"][:_LABEL_COLUMNS]:
        column = cells[position]
        found |= column.isin([w for w in column.unique() if _LABEL.search(str(w))]).to_numpy()
    return found
