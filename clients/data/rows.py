"""Rows as they were read, whatever the file's format."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from clients.data.spellings import Spelling
from clients.support.key_types import described

ColumnName = Annotated[
    Annotated[int, Field(ge=1, strict=True)] | str,
    described("a column's name, or its position from 1"),
]

MISSING = frozenset({"", "?", "na", "n/a", "#n/a", "nan", "null"})
NO_NUMBER = r"[-–—.]{1,3}|[-+]?(?:inf|infinity|∞)|#(?:div/0!|value!|num!|ref!)"
"""A sign that stands for a gap among numbers, and could be a label elsewhere."""
NO_VALUE = frozenset({"none", "missing", "unknown", "n.a.", "<na>", "#null!", r"\n"})
"""Words that stand for a gap among numbers, and could be labels elsewhere."""
NUMBER = r"[-+]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][-+]?[0-9]+)?"
GROUPED = r"[-+]?[1-9][0-9]{0,2}[,][0-9]{3}"
"""A number whose comma could mark decimals or thousands."""


@dataclass(frozen=True)
class TrainingColumns:
    """The columns of the training rows, which any later file must match.

    Attributes:
        text: The features that hold text. The others hold numbers.
        with_na: Those in which NA is a value, and not a gap.
        optional: The `spare` columns, which the file may lack.
    """

    spelling: Spelling
    text: frozenset[str]
    with_na: frozenset[str] = frozenset()
    optional: frozenset[str] = frozenset()


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file, and which of its columns. Most fields are the scenario's keys.

    Attributes:
        client: The column that names each row's client.
        labelled: False for rows to predict, of which even the empty ones are kept.
    """

    target: ColumnName | None = None
    features: tuple[ColumnName, ...] | Literal["all"] | None = None
    client: ColumnName | None = None
    group: ColumnName | bool = False
    exclude: tuple[ColumnName, ...] = ()
    categorical: tuple[ColumnName, ...] = ()
    verbatim: tuple[ColumnName, ...] | bool = ()
    na_values: Sequence[str] | None = None
    header: bool | None = None
    separator: str | None = None
    format: str | None = None
    labelled: bool = True
    training: TrainingColumns | None = None

    @property
    def listed_features(self) -> tuple[ColumnName, ...]:
        return self.features if isinstance(self.features, tuple) else ()

    def column_names(self, width: int) -> list[str]:
        """Return the columns asked for that cannot be positions in a table of this width."""
        asked = (self.target, self.client, *self.listed_features, *self.exclude, *self.categorical)
        names = [str(column) for column in asked if column]
        return [name for name in names if not (name.isdecimal() and int(name) <= width)]


@dataclass(frozen=True)
class Rows:
    """The rows of one file. Text is "" where it is missing.

    Attributes:
        numbers: The numeric features as [rows, columns], dense with NaN where missing, or sparse.
        targets: Numbers, or text.
        names: The names of a table's numeric features.
        text: A table's categorical features.
        left_out: The columns that are no features, each with its reason, such as "dates".
        spare: The text among those columns, which other sites may show to be categories after all.
        clients: Each row's client, from the column `client_name`.
        ids: Each row's patient or the like, from the column `id_name`.
        places: Each row's position in the file as it was read. None stands for 0, 1, 2 and so on.
        shape: The shape of one row, if it is an image.
        layout: How a table was read, in words.
    """

    origin: str
    numbers: Any
    targets: NDArray[Any]
    names: list[str] = field(default_factory=list)
    text: dict[str, NDArray[Any]] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    spare: dict[str, NDArray[Any]] = field(default_factory=dict)
    clients: NDArray[Any] | None = None
    client_name: str = ""
    ids: NDArray[Any] | None = None
    id_name: str = ""
    places: NDArray[Any] | None = None
    shape: tuple[int, ...] = ()
    target_name: str = ""
    spelling: Spelling = field(default_factory=Spelling)
    layout: str = ""
    warnings: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.targets)

    def take(self, chosen: NDArray[Any]) -> "Rows":
        return replace(
            self,
            numbers=self.numbers[chosen],
            targets=self.targets[chosen],
            text={name: values[chosen] for name, values in self.text.items()},
            spare={name: values[chosen] for name, values in self.spare.items()},
            clients=None if self.clients is None else self.clients[chosen],
            ids=None if self.ids is None else self.ids[chosen],
            places=(np.arange(len(self)) if self.places is None else self.places)[chosen],
        )

    def without_target(self) -> NDArray[np.bool_]:
        return np.isnan(self.targets) if self.targets.dtype.kind == "f" else self.targets == ""

    def without_client(self) -> NDArray[np.bool_]:
        return np.zeros(len(self), bool) if self.clients is None else self.clients == ""

    def empty_columns(self) -> list[str]:
        """Return the names of a table's features that have no value in any row."""
        numeric = [name for i, name in enumerate(self.names) if np.isnan(self.numbers[:, i]).all()]
        return numeric + [name for name, values in self.text.items() if (values == "").all()]

    def incomplete(self) -> NDArray[np.bool_]:
        gaps = [values == "" for values in self.text.values()]
        if isinstance(self.numbers, np.ndarray):
            gaps.append(np.isnan(self.numbers).any(axis=1))
        return np.any([np.zeros(len(self), bool), *gaps], axis=0)
