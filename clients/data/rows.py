"""Rows as they were read, whatever the file's format."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

ColumnName = str | int
"""A name, or a position counted from 1."""

MISSING = frozenset({"", "?", "na", "n/a", "#n/a", "nan", "null"})
NUMBER = r"[-+]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][-+]?[0-9]+)?"
GROUPED = r"[-+]?[1-9][0-9]{0,2}[,][0-9]{3}"
"""Matches a number whose comma could mark decimals or thousands."""


@dataclass(frozen=True)
class Wanted:
    """How to read a file, and which of its columns. The scenario's keys have the same names."""

    target: ColumnName | None = None
    """Is by default the last column."""
    features: tuple[ColumnName, ...] | None = None
    """Are by default all the others."""
    group: ColumnName | None = None
    exclude: tuple[ColumnName, ...] = ()
    categorical: tuple[ColumnName, ...] = ()
    na_values: tuple[str, ...] | None = None
    header: bool | None = None
    separator: str | None = None
    format: str | None = None
    labelled: bool = True
    """Is false for rows to predict, of which even the empty ones are kept."""
    text: frozenset[str] | None = None
    """Names the features that hold text, where an earlier file has settled that."""

    def column_names(self, width: int) -> list[str]:
        """Return the columns asked for that cannot be positions in a table of this width."""
        asked = (self.target, self.group, *(self.features or ()), *self.exclude, *self.categorical)
        names = [str(column) for column in asked if column]
        return [name for name in names if not (name.isdecimal() and int(name) <= width)]


@dataclass(frozen=True)
class Rows:
    origin: str
    numbers: Any
    """Has the numeric features as [rows, columns], dense with NaN where missing, or sparse."""
    targets: NDArray[Any]
    """Holds numbers, or text with "" where missing."""
    names: list[str] = field(default_factory=list)
    """Names a table's numeric columns."""
    text: dict[str, NDArray[Any]] = field(default_factory=dict)
    groups: NDArray[Any] | None = None
    shape: tuple[int, ...] = ()
    """Is the shape of one row, if it is an image."""
    target_name: str = ""
    layout: str = ""
    """Says in words how a table was read."""
    warnings: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.targets)

    def take(self, chosen: NDArray[Any]) -> "Rows":
        return replace(
            self,
            numbers=self.numbers[chosen],
            targets=self.targets[chosen],
            text={name: values[chosen] for name, values in self.text.items()},
            groups=None if self.groups is None else self.groups[chosen],
        )

    def unlabelled(self) -> NDArray[np.bool_]:
        absent = np.isnan(self.targets) if self.targets.dtype.kind == "f" else self.targets == ""
        return absent if self.groups is None else absent | (self.groups == "")

    def blank(self) -> NDArray[np.bool_]:
        """Return which rows have no value at all."""
        if not isinstance(self.numbers, np.ndarray):
            return np.zeros(len(self), bool)
        gaps = [values == "" for values in self.text.values()]
        return np.all([np.isnan(self.numbers).all(axis=1), *gaps], axis=0)

    def empty_columns(self) -> list[str]:
        """Return the names of a table's features that have no value in any row."""
        numeric = [name for i, name in enumerate(self.names) if np.isnan(self.numbers[:, i]).all()]
        return numeric + [name for name, values in self.text.items() if (values == "").all()]

    def incomplete(self) -> NDArray[np.bool_]:
        gaps = [values == "" for values in self.text.values()]
        if isinstance(self.numbers, np.ndarray):
            gaps.append(np.isnan(self.numbers).any(axis=1))
        return np.any([np.zeros(len(self), bool), *gaps], axis=0)
