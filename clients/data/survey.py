"""A summary of a file's columns: counts, moments and names of categories, but no row.

Sites agree on a `Preparation` from their surveys, and so keep their data.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from clients.data.rows import Rows
from clients.support.arrays import Floats
from clients.support.errors import DataError

MAX_CATEGORIES = 1000
FEWEST_ROWS = 5
"""The fewest rows behind anything that a site reports."""


@dataclass(frozen=True)
class Moments:
    """Statistics of each numeric column.

    Attributes:
        rows: How many values the mean is of.
        nonzero: How many of them a sparse array stores. In a dense one that is all.
        scatter: The sum of their squared distances from the mean.
        has_gaps: 1 if the column has a gap, and otherwise 0.
    """

    rows: Floats
    nonzero: Floats
    mean: Floats
    scatter: Floats
    has_gaps: Floats


@dataclass(frozen=True)
class Gaps:
    """How many of some `rows` were dropped for their gaps, and how many were filled in."""

    dropped: int
    filled: int
    rows: int


@dataclass(frozen=True)
class Survey:
    """What one file holds.

    Attributes:
        rows: The number of training rows.
        names: The names of a table's numeric columns.
        categories: Each text column's values, the commonest first, with "" for a gap.
        left_out: The columns that are no features, each with its reason.
        labels: Each class with its count, or with 0 where that is too small to report.
        held_out_labels: The same for the `test` and `validation` rows that lie in other files.
        withholds_labels: Whether some labels are too rare to be named.
        gaps: The rows with gaps, by client or file.
        note: What was read, in a line.
        client: The column that names each row's client.
    """

    origin: str
    rows: int
    names: list[str]
    target: str
    is_sparse: bool
    shape: list[int]
    verbatim: bool | Sequence[str]
    moments: Moments
    categories: dict[str, list[str]]
    left_out: dict[str, str]
    labels: list[tuple[Any, int]] = field(default_factory=list)
    held_out_labels: dict[str, list[tuple[Any, int]]] = field(default_factory=dict)
    withholds_labels: bool = False
    clients: list[str] = field(default_factory=list)
    gaps: dict[str, Gaps] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    note: str = ""
    client: str = ""


def survey_features(rows: Rows, fewest: int, means: bool, scatter: bool) -> Survey:
    """Return the survey of the rows' features. What fewer than `fewest` rows have is left out."""
    categories = {}
    for name, values in rows.text.items():
        cure = " If it is an id, list it in data.exclude."
        counts = value_counts(values, f"column {name!r} of {rows.origin}", MAX_CATEGORIES, cure)
        categories[name] = [value for value, count in counts if count >= fewest or not value]
    return Survey(
        rows.origin,
        len(rows),
        rows.names,
        rows.target_name,
        sparse.issparse(rows.numbers),
        list(rows.shape),
        rows.spelling.verbatim,
        _moments(rows.numbers, fewest, means, scatter),
        categories,
        rows.left_out,
    )


def value_counts(values: Any, what: str, most: int, cure: str = "") -> list[tuple[Any, int]]:
    """Return the different values with their counts, the commonest first."""
    counts = Counter(values.tolist())
    if len(counts) > most:
        raise DataError(
            f"{what} has {len(counts):,} different values, "
            f"and the limit for categories is {most:,}.{cure}"
        )
    return sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))


def _moments(numbers: Any, fewest: int, means: bool, scatters: bool) -> Moments:
    count, width = numbers.shape
    rows, mean, scatter = np.full(width, float(count)), np.zeros(width), np.zeros(width)
    if sparse.issparse(numbers):
        nonzero, mean = numbers.count_nonzero(axis=0), numbers.mean(axis=0)
        scatter = np.bincount(numbers.indices, (numbers.data - mean[numbers.indices]) ** 2, width)
        scatter += (count - nonzero) * mean**2
        told = nonzero >= fewest
        return Moments(
            rows, 1.0 * nonzero, mean * told * scatters, scatter * told * scatters, 0 * rows
        )
    rows -= np.isnan(numbers).sum(axis=0)
    if means or scatters:
        mean = np.nansum(numbers, axis=0, dtype=float) / np.maximum(rows, 1)
    if scatters:
        scatter = np.nansum((numbers - mean.astype(numbers.dtype)) ** 2, axis=0, dtype=float)
    told = rows >= fewest
    return Moments(rows * told, rows * told, mean * told, scatter * told, 1.0 * (rows < count))
