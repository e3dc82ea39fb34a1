"""Finding a table's columns by their names or positions."""

import difflib
from collections import Counter
from itertools import takewhile

import numpy as np

from clients.data.rows import ColumnName, ReadOptions
from clients.data.sheets import UNNAMED, Sheet
from clients.support.errors import DataError, QuotingError


class Headings:
    """The columns of one table. Empty ones at its edges don't count.

    Attributes:
        unique: A name for each column's position, by which it can be found again.
        index: The levels of a DataFrame's index.
        row_names: Those of them that have no name, or else the first columns, if they have none.
    """

    def __init__(self, sheet: Sheet, filled: np.ndarray) -> None:
        self.origin, self.remark, self.has_header = sheet.origin, sheet.remark, bool(sheet.header)
        self.headings = sheet.header or [""] * len(filled)
        self.used = np.flatnonzero(filled | np.array(self.headings, object).astype(bool)).tolist()
        self.index = list(range(len(filled) - sheet.index_columns, len(filled)))
        if not (own := [i for i in self.used if i not in self.index]):
            raise DataError(f"{sheet.origin} holds no rows")
        self.span = range(own[0], own[-1] + 1)
        numbered = dict(zip((*self.span, *self.index), range(1, len(filled) + 1), strict=False))
        self.written = {i: self.headings[i] or str(n) for i, n in numbered.items()}
        repeats = Counter(self.written.values())
        self.unique = {
            i: name if repeats[name] == 1 else f"{name} ({numbered[i]})"
            for i, name in self.written.items()
        }
        self._by_name = {name: i for i, name in self.unique.items()}
        unnamed = {UNNAMED.format(level) for level in range(len(filled))}
        self.row_names = [i for i in self.index if self.headings[i] in unnamed]
        if self.has_header:
            self.row_names += takewhile(lambda i: not self.headings[i], own)

    def has(self, name: ColumnName) -> bool:
        return str(name).lower() in (known.lower() for known in self._by_name)

    def position(self, column: ColumnName, key: str) -> int:
        if isinstance(column, int) and column <= len(self.span):
            return self.span[column if column == -1 else column - 1]
        if str(column) in self._by_name:
            return self._by_name[str(column)]
        found = [i for i, name in self.written.items() if name.lower() == str(column).lower()]
        if len(found) == 1:
            return found[0]
        if found:
            raise DataError(
                f"{self.origin} has {len(found)} columns named {column!r}. "
                "Give positions in data.features or data.exclude.",
                key,
            )
        names, fault = list(self.unique.values()), f"{self.origin} has no column {column!r}"
        if not self.has_header:
            raise DataError(
                f"{fault}{self.remark}. It seems to have no header, so add one, set "
                f"data.header: true, or give a position from 1 to {len(names)}.",
                key,
            )
        if close := difflib.get_close_matches(str(column), names, n=1):
            raise QuotingError(f"{fault}{self.remark}. Did you mean ", repr(close[0]), "?", key)
        raise QuotingError(f"{fault}{self.remark}. It has: ", ", ".join(names[:30]), ".", key)

    def features(
        self, options: ReadOptions, target: int | None, taken: set[int | None]
    ) -> dict[str, int]:
        """Return each feature's position, by its name. By default, `taken` columns are none."""
        excluded = {self.position(column, "data.exclude") for column in options.exclude}
        listed = options.listed_features
        if not listed:
            labels = [*self.index, *self.row_names]
            if options.features == "all":
                labels = [i for i in self.row_names if i not in self.span[1:]]
            others = {target, *taken, *labels, *excluded}
            positions = [i for i in self.used if i not in others]
            for name, count in Counter(self.written[i] for i in positions).items():
                if count > 1:
                    self.position(name, "data.features")
            features = {self.unique[i]: i for i in positions}
        elif not (self.has_header or options.labelled) and len(listed) == len(self.headings):
            features = {str(name): i for i, name in enumerate(listed)}  # they alone, in order
            self.unique = {i: name for name, i in features.items()}
        else:
            optional = options.training.optional if options.training else ()
            found = {
                column: self.position(column, "data.features")
                for column in listed
                if column not in optional or self.has(column)
            }
            features = {
                column if isinstance(column, str) else self.unique[i]: i
                for column, i in found.items()
                if i not in excluded
            }
        if target is not None and target in (*features.values(), *excluded):
            key = "exclude" if target in excluded else "features"
            raise DataError(
                f"the target, {self.unique[target]!r}, is also among data.{key}", "data.target"
            )
        if not features:
            raise DataError(f"{self.origin} has no features{self.remark}")
        return features
