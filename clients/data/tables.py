"""Choosing a table's target, features and clients among its columns."""

import difflib
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from clients.data import columns
from clients.data.rows import MISSING, ColumnName, Rows, Wanted
from clients.data.sheets import Sheet
from clients.errors import DataError

_NAMES_SHOWN = 8


def rows_of(sheet: Sheet, wanted: Wanted) -> Rows:
    filled = _filled_cells(sheet.cells)
    names = _Names(sheet, filled.any(axis=0))
    target = names.position(wanted.target or -1, "data.target") if wanted.labelled else None
    group = None if wanted.group is None else names.position(wanted.group, "data.split.name")
    features = names.features(wanted, target, group)
    as_text: dict[int, bool] = {
        names.position(column, "data.categorical"): True for column in wanted.categorical
    }
    if wanted.text is not None:
        as_text |= {position: name in wanted.text for name, position in features.items()}
    read = _read_columns(sheet, names, [*features.values(), target], as_text, wanted)

    numeric = [name for name, i in features.items() if read[i].values.dtype.kind == "f"]
    numbers = np.empty((len(numeric), len(sheet.cells)))
    for row, name in zip(numbers, numeric, strict=True):
        row[:] = read[features[name]].values
    groups, warnings = (None, []) if group is None else _groups(sheet, group, wanted)
    warnings += [warning for column in read.values() for warning in column.warnings]
    if wanted.features is None:
        for name, position in features.items():
            if position not in as_text:
                warnings += columns.id_warnings(sheet.origin, name, read[position].values)
    rows = Rows(
        sheet.origin,
        numbers.T,
        np.zeros(len(sheet.cells)) if target is None else read[target].values,
        numeric,
        {name: read[i].values for name, i in features.items() if read[i].values.dtype.kind != "f"},
        groups,
        target_name="" if target is None else names.unique[target],
        warnings=warnings,
    )
    rows = replace(rows, layout=_describe(sheet, rows))
    has_cells = filled.any(axis=1)
    return rows if has_cells.all() or not wanted.labelled else rows.take(has_cells)


def _filled_cells(cells: pd.DataFrame) -> Any:
    filled = cells.notna().to_numpy(copy=True)
    for position, kind in cells.dtypes.items():
        if kind.kind == "O":
            blank = [word for word in cells[position].unique() if not str(word).strip()]
            filled[:, position] &= ~cells[position].isin(blank).to_numpy()
    return filled


def _read_columns(
    sheet: Sheet,
    names: "_Names",
    positions: list[int | None],
    as_text: dict[int, bool],
    wanted: Wanted,
) -> dict[int, columns.Column]:
    asked = [position for position in positions if position is not None]
    plain = {i: columns.plain_numbers(sheet, i, wanted) for i in asked if not as_text.get(i)}
    written = sheet.written([i for i in asked if not plain.get(i)])
    return {
        i: plain.get(i)
        or columns.from_text(sheet, i, names.unique[i], written[i], wanted, as_text.get(i))
        for i in asked
    }


def _groups(sheet: Sheet, position: int, wanted: Wanted) -> tuple[np.ndarray, list[str]]:
    """Return each row's client. NA is a name here, such as Namibia's or North America's."""
    missing = (*(MISSING - {"na"} if wanted.na_values != () else ()), *(wanted.na_values or ()))
    cells = sheet.written([position])[position]
    values = columns.from_text(
        sheet, position, "", cells, replace(wanted, na_values=()), True
    ).values
    values[pd.Series(values, dtype=object).str.lower().isin([w.lower() for w in missing])] = ""
    advice = (
        f"In {sheet.origin}, NA is a client's name. If it means missing, list it in data.na_values."
    )
    return values, [advice] * bool((values == "NA").any() and wanted.na_values is None)


def _describe(sheet: Sheet, rows: Rows) -> str:
    text = ", ".join(map(repr, list(rows.text)[:_NAMES_SHOWN])) + ", ..." * (
        len(rows.text) > _NAMES_SHOWN
    )
    target = repr(rows.target_name) if sheet.header else rows.target_name
    return (
        f"{'a' if sheet.header else 'no'} header{sheet.remark}. The target is the column {target}. "
        f"Numeric features: {len(rows.names):,}. Text columns: {text or 'none'}."
    )


class _Names:
    """Finds columns by name or by position. Empty columns at the table's edges don't count."""

    def __init__(self, sheet: Sheet, filled: np.ndarray) -> None:
        self.origin, self.remark, self.has_header = sheet.origin, sheet.remark, bool(sheet.header)
        self.headings = sheet.header or [""] * len(filled)
        self.used = np.flatnonzero(filled | np.array(self.headings, object).astype(bool)).tolist()
        if not self.used:
            raise DataError(f"{sheet.origin} holds no rows")
        self.span = range(self.used[0], self.used[-1] + 1)
        self.written = {i: self.headings[i] or str(n) for n, i in enumerate(self.span, 1)}
        repeats = Counter(self.written.values())
        self.unique = {
            i: name if repeats[name] == 1 else f"{name} ({self.span.index(i) + 1})"
            for i, name in self.written.items()
        }
        self._by_name = {name: i for i, name in self.unique.items()}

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
        names = list(self.unique.values())
        close = difflib.get_close_matches(str(column), names, n=1)
        cure = f"Did you mean {close[0]!r}?" if close else f"It has: {', '.join(names[:30])}."
        if not self.has_header:
            cure = (
                "It seems to have no header, so add one, set data.header: true, or "
                f"give a position from 1 to {len(names)}."
            )
        raise DataError(f"{self.origin} has no column {column!r}{self.remark}. {cure}", key)

    def features(self, wanted: Wanted, target: int | None, group: int | None) -> dict[str, int]:
        """Return each feature's position, by its name."""
        excluded = {self.position(column, "data.exclude") for column in wanted.exclude}
        if wanted.features is None:
            # R and pandas write row numbers first, under an empty heading.
            index = self.span[0] if self.has_header and not self.headings[self.span[0]] else None
            positions = [i for i in self.used if i not in (target, group, index, *excluded)]
            for name, count in Counter(self.written[i] for i in positions).items():
                if count > 1:
                    self.position(name, "data.features")
            features = {self.unique[i]: i for i in positions}
        elif not (self.has_header or wanted.labelled) and len(wanted.features) == len(
            self.headings
        ):
            features = {
                str(name): i for i, name in enumerate(wanted.features)
            }  # they alone, in order
            self.unique = {i: name for name, i in features.items()}
        else:
            found = {column: self.position(column, "data.features") for column in wanted.features}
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
            raise DataError(
                f"{self.origin} has no features{self.remark}. If its columns are not separated by "
                "commas, semicolons, tabs or bars, set data.separator."
            )
        return features
