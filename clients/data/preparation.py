"""From rows as read to the features and targets that a model sees."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from scipy import sparse

from clients.data.rows import ReadOptions, Rows, TrainingColumns
from clients.data.spellings import Spelling
from clients.support.arrays import Floats, Ints
from clients.support.errors import DataError

Standardizing = bool | Literal["scale"]
"""True for z-scores, and "scale" to divide by the root mean square, which keeps zero at zero."""


@dataclass(frozen=True)
class Preparation:
    """How rows become features. It is stored with a model, so a new field needs a default.

    The features are the numeric columns as (value − center)/scale, a column of 0 and 1 for each of
    `indicators` and for each category, and a constant 1 if `intercept`.

    Attributes:
        first_index: The first feature index of LIBSVM rows: 1, unless training used index 0.
        fill: What stands in for each column's missing numbers, unless such rows are dropped.
        categories: Each text column's values, among which "" is a gap.
        classes: The labels, in the order of their numbers.
        reading: The scenario's `na_values`, `header`, `separator` and `format`, for new rows too.
        unseen: The labels of held-out rows that no training row has.
        verbatim: The columns whose spellings are not merged, as a `Spelling` takes them.
        indicators: The positions of the numeric columns whose gaps are marked.
        positive: Which of two classes is the positive one.
        left_out: The columns that are no features, each with its reason.
        client: The column that names each row's client.
    """

    names: list[str]
    first_index: int
    fill: list[float] | None
    center: list[float]
    scale: list[float]
    categories: dict[str, list[str]]
    intercept: bool
    classes: list[Any] | None
    shape: list[int]
    warnings: list[str]
    reading: dict[str, Any] = field(default_factory=dict)
    unseen: list[Any] = field(default_factory=list)
    verbatim: bool | Sequence[str] = True
    target: str = ""
    indicators: list[int] = field(default_factory=list)
    standardized: Standardizing = False
    positive: int = 1
    left_out: dict[str, str] = field(default_factory=dict)
    client: str = ""

    @classmethod
    def from_text(cls, text: str) -> "Preparation":
        return cls(**json.loads(text))

    @property
    def text(self) -> str:
        return json.dumps(vars(self))

    @property
    def width(self) -> int:
        categories = sum(map(len, self.categories.values()))
        return len(self.center) + len(self.indicators) + categories + self.intercept

    @property
    def has_header(self) -> bool:
        """Whether the columns have names, and not their positions from 1, which years or codes outrun."""
        names = [
            *self.names,
            *self.categories,
            *self.left_out,
            *filter(None, [self.target, self.client]),
        ]
        if (given := self.reading.get("header")) is not None:
            return given
        return not all(name.isdecimal() and 0 < int(name) <= 100 + len(names) for name in names)

    @property
    def spelling(self) -> Spelling:
        return Spelling(self.verbatim)

    @property
    def read_options(self) -> ReadOptions:
        """The columns to read from new rows."""
        with_na = frozenset(name for name, values in self.categories.items() if "NA" in values)
        return ReadOptions(
            features=(*self.names, *self.categories) or None,
            labelled=False,
            training=TrainingColumns(self.spelling, frozenset(self.categories), with_na),
            **self.reading,
        )

    def category_codes(self, rows: Rows, name: str) -> Ints:
        """Return the place of each row's value among a column's categories, or -1."""
        values = (rows.spare | rows.text).get(name)  # a site's empty column was read as numbers
        values = np.full(len(rows), "") if values is None else values
        return self.spelling.codes(name, values, self.categories[name])

    def features(self, rows: Rows, dense: bool = False) -> Any:
        columns = self._columns(rows)
        numbers = self._scaled(columns)
        extra = [
            _one_hot(self.category_codes(rows, name), len(values))
            for name, values in self.categories.items()
        ]
        if self.indicators:
            gaps = np.isnan(_as_dense(columns[:, self.indicators]))
            extra.insert(0, sparse.csr_array(gaps, dtype=np.float64))
        extra += [sparse.csr_array(np.ones((len(rows), 1)))] * self.intercept
        if dense:
            parts = list(map(_as_dense, (numbers, *extra)))
            return np.ascontiguousarray(
                np.hstack(parts, dtype=numbers.dtype) if extra else parts[0]
            )
        joined = sparse.hstack([_as_sparse(numbers), *extra], format="csr")
        joined.sort_indices()
        return joined

    def _columns(self, rows: Rows) -> Any:
        """Return the rows' numbers, in the columns that training had."""
        numbers, width, is_named = rows.numbers, len(self.center), self.names or self.categories
        if sparse.issparse(numbers):  # LIBSVM files end at their last non-zero column
            numbers = numbers[:, self.first_index :]
            numbers.resize(len(rows), width)
        elif is_named and rows.names != self.names and set(self.names) <= set(rows.names):
            numbers = numbers[:, [rows.names.index(name) for name in self.names]]
        if numbers.shape[1] != width:
            raise DataError(
                f"{rows.origin} has {numbers.shape[1]} numeric features, and the model has {width}"
            )
        return numbers

    def _scaled(self, numbers: Any) -> Any:
        center, scale = np.array(self.center), np.array(self.scale)
        if sparse.issparse(numbers):
            ones = sparse.csr_array(np.ones((numbers.shape[0], 1)))
            return (numbers - ones @ sparse.csr_array(center[None])) @ sparse.diags_array(1 / scale)
        if self.fill and (gaps := np.isnan(numbers)).any():
            numbers = np.where(gaps, np.array(self.fill, numbers.dtype), numbers)
        if not center.any() and (scale == 1).all():
            return numbers
        return (numbers - center.astype(numbers.dtype)) / scale.astype(numbers.dtype)

    def targets(self, rows: Rows) -> Floats:
        """Return the targets, or their classes' numbers from 0.

        Labels that training lacks follow in the order of `unseen`, and any others share the next.
        """
        if not self.classes:
            return rows.targets
        known = self.classes + self.unseen
        codes = self.spelling.codes(self.target, rows.targets, known)
        return (codes % (len(known) + 1)).astype(np.float64)


def _one_hot(codes: Ints, width: int) -> sparse.csr_array:
    rows = np.flatnonzero(codes >= 0)
    return sparse.csr_array((np.ones(len(rows)), (rows, codes[rows])), (len(codes), width))


def _as_dense(numbers: Any) -> Any:
    return numbers.toarray() if sparse.issparse(numbers) else numbers


def _as_sparse(numbers: Any) -> sparse.csr_array:
    """Return the numbers as a sparse array.

    SciPy's own conversion holds five times the array at once, so this goes in blocks.
    """
    if sparse.issparse(numbers) or numbers.size < 2**20:
        return sparse.csr_array(numbers, dtype=np.float64)
    blocks = np.array_split(numbers, min(numbers.size >> 19, len(numbers)))
    return sparse.vstack([sparse.csr_array(b, dtype=np.float64) for b in blocks], format="csr")
