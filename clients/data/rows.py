"""Rows as they were read, whatever the file's format."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

Column = str | int
"""A name, or a position counted from 1."""


@dataclass(frozen=True)
class Wanted:
    """Which columns of a table to read. Other formats have no choice."""

    target: Column | None = None
    """By default the last."""
    features: tuple[Column, ...] | None = None
    """By default all the others."""
    group: Column | None = None
    labelled: bool = True
    text: frozenset[str] | None = None
    """The features that hold text, where an earlier file has settled that."""


@dataclass(frozen=True)
class Rows:
    origin: str
    numbers: Any
    """[rows, columns], dense with NaN where missing, or sparse."""
    targets: NDArray[Any]
    """Numbers, or text with "" where missing."""
    names: list[str] = field(default_factory=list)
    """Of a table's numeric columns."""
    text: dict[str, NDArray[Any]] = field(default_factory=dict)
    groups: NDArray[Any] | None = None
    shape: tuple[int, ...] = ()
    """Of one row, if it is an image."""
    target_name: str = ""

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

    def incomplete(self) -> NDArray[np.bool_]:
        gaps = [values == "" for values in self.text.values()]
        if isinstance(self.numbers, np.ndarray):
            gaps.append(np.isnan(self.numbers).any(axis=1))
        return np.any([np.zeros(len(self), bool), *gaps], axis=0)
