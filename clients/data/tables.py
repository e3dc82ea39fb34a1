"""CSV and TSV files, as people and spreadsheets save them."""

import difflib
import itertools
import re
import tempfile
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd

from clients.data.files import DataError
from clients.data.rows import Column, Rows, Wanted

_MISSING = {"", "?", "na", "n/a", "#n/a", "nan", "null"}
_NUMBER = r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?"
_GROUPED = r"[-+]?[1-9]\d{0,2},\d{3}"
_QUOTED = re.compile(r'(?<![^,;\t|\n]) *"[^"]*(?:""[^"]*)*"')
_RECORD = re.compile(rf"(?:{_QUOTED.pattern}|[^\n])*+\n")
"""A line, or several where a quoted cell spans them."""
_PROBE = 200
"""Rows looked at to decide whether the first is a header."""


def read_table(path: Path, text: str, wanted: Wanted) -> Rows:
    cells = _cells(path, text)
    named = _has_header(cells, wanted)
    names = list(cells.iloc[0]) if named else [""] * cells.shape[1]
    cells = cells.iloc[1:] if named else cells
    cells = cells.mask(cells.apply(lambda column: column.str.lower().isin(_MISSING)), "")
    if cells.empty:
        raise DataError(f"{path} has a header and no rows")
    table = _Table(path, cells, names)

    target = table.position(wanted.target or -1, "data.target") if wanted.labelled else None
    group = None if wanted.group is None else table.position(wanted.group, "data.split.name")
    features = table.feature_positions(wanted, target, group)
    columns = {
        str(name): table.column(position, None if wanted.text is None else str(name) in wanted.text)
        for name, position in features.items()
    }
    numeric = {name: values for name, values in columns.items() if values.dtype.kind == "f"}
    return Rows(
        str(path),
        np.column_stack([np.empty((len(cells), 0)), *numeric.values()]),
        np.zeros(len(cells)) if target is None else table.column(target),
        list(numeric),
        {name: values for name, values in columns.items() if name not in numeric},
        None if group is None else table.column(group, as_text=True),
        target_name="" if target is None else table.name(target),
    )


def _cells(path: Path, text: str) -> pd.DataFrame:
    """Every cell as text, indexed by its line, without empty rows, empty columns or a title."""
    records = _RECORD.findall(text.replace("\r\n", "\n").replace("\r", "\n") + "\n")
    starts = itertools.accumulate((record.count("\n") for record in records), initial=1)
    lines = {
        n: record for n, record in zip(starts, records, strict=False) if record.strip(' \t\n,;|"')
    }
    numbers = list(itertools.dropwhile(lambda n: lines[n].startswith(("# ", "##")), lines))
    if not numbers:
        raise DataError(f"{path} holds no rows")
    bare = [_QUOTED.sub("", lines[n]) for n in numbers]
    # Commas between semicolons or tabs are decimal commas, however regular they look.
    delimiter = next(
        (mark for mark in ";\t" if all(mark in line for line in bare[-_PROBE:][1:] or bare)), None
    )
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "table.csv")
        copy.write_text("".join(lines[n] for n in numbers), encoding="utf-8")
        try:
            with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
                options: Any = {
                    "header": False,
                    "all_varchar": True,
                    "sample_size": -1,
                    "comment": "",
                }
                cells = database.read_csv(str(copy), delimiter=delimiter, **options).df()
        except duckdb.Error:
            cells = pd.DataFrame()
    # The reader skips what precedes the table. Were that more than a title, rows would be lost.
    widths = np.array([max(map(line.count, delimiter or ",;\t|")) for line in bare])
    usual, skipped = np.bincount(widths).argmax(), widths[: max(len(numbers) - len(cells), 0)]
    if (
        cells.empty
        or len(cells) > len(numbers)
        or cells.shape[1] < min(usual + 1, 2)
        or (skipped >= max(usual, 1)).any()
    ):
        odd = next(
            (n for n, width in zip(numbers[1:], widths[1:], strict=True) if width != usual),
            numbers[0],
        )
        raise DataError(
            f"{path}, line {odd}, has another number of cells than the rest: {lines[odd].strip()[:60]!r}"
        )
    cells = cells.fillna("").astype(str).apply(lambda column: column.str.strip())
    cells.index = pd.Index(numbers[len(numbers) - len(cells) :])
    filled = cells != ""
    if filled.any().sum() > 1:  # a title fills one cell of its row
        cells = cells[(filled.sum(axis=1) > 1).cummax()]
    used = np.flatnonzero((cells != "").any())
    return cells.iloc[:, used[0] : used[-1] + 1]


def _has_header(cells: pd.DataFrame, wanted: Wanted) -> bool:
    first, below = cells.iloc[0], cells.iloc[1:_PROBE]
    if len(first) > 2 and list(first[first != ""]) == [str(n) for n in range((first != "").sum())]:
        return True  # as pandas names columns that have no names
    words = ~first.str.fullmatch(_NUMBER) & ~first.str.lower().isin(_MISSING)
    asked = {
        str(c).lower()
        for c in (wanted.target, wanted.group, *(wanted.features or ()))
        if isinstance(c, str)
    }
    # Words that never come again head their columns. Words that do are categories.
    unique = words & ~(below == first).any()
    over_numbers = unique & np.array([below[name].str.fullmatch(_NUMBER).any() for name in below])
    return bool(over_numbers.any() or unique.all() or first[words].str.lower().isin(asked).any())


class _Table:
    def __init__(self, path: Path, cells: pd.DataFrame, names: list[str]) -> None:
        self.path, self.cells, self.names = path, cells, names
        self.decimal_commas = cells.iloc[:_PROBE].stack().str.fullmatch(r"[-+]?\d+,\d+").any()

    def name(self, position: int) -> str:
        return self.names[position] or str(position + 1)

    def position(self, column: Column, key: str) -> int:
        count = len(self.names)
        if isinstance(column, int) and (column == -1 or column <= count):
            return count - 1 if column == -1 else column - 1
        names = [self.name(position) for position in range(count)]
        exact = [i for i, name in enumerate(names) if name == str(column)]
        found = exact or [i for i, name in enumerate(names) if name.lower() == str(column).lower()]
        if len(found) == 1:
            return found[0]
        if found:
            raise DataError(
                f"{self.path} has {len(found)} columns named {column!r}. Give a position.", key
            )
        close = difflib.get_close_matches(str(column), names, n=1)
        cure = f"Did you mean {close[0]!r}?" if close else f"It has: {', '.join(names[:30])}."
        if not any(self.names):
            cure = (
                f"It has no header, so add one, or in a scenario give a position from 1 to {count}."
            )
        raise DataError(f"{self.path} has no column {column!r}. {cure}", key)

    def feature_positions(
        self, wanted: Wanted, target: int | None, group: int | None
    ) -> dict[str, int]:
        if wanted.features is None:
            # R and pandas write row numbers first, under an empty heading.
            index = 0 if any(self.names) and not self.names[0] else None
            positions = [i for i in range(len(self.names)) if i not in (target, group, index)]
            features = {
                self.name(i): self.position(self.name(i), "data.features") for i in positions
            }
        elif (
            wanted.text is not None
            and not any(self.names)
            and not wanted.labelled
            and len(wanted.features) == len(self.names)
        ):
            features = {
                str(name): i for i, name in enumerate(wanted.features)
            }  # they alone, in order
        else:
            found = {column: self.position(column, "data.features") for column in wanted.features}
            features = {c if isinstance(c, str) else self.name(i): i for c, i in found.items()}
        if target in features.values():
            raise DataError(
                f"the target, {self.name(target or 0)!r}, is also among the features", "data.target"
            )
        if not features:
            raise DataError(
                f"{self.path} has no features. Separate its columns by commas, semicolons or tabs."
            )
        return features

    def column(self, position: int, as_text: bool | None = None) -> Any:
        """As numbers if most of its cells are, unless `as_text` says."""
        cells = self.cells.iloc[:, position]
        given = cells[cells != ""]
        numeric = given.str.fullmatch(_NUMBER)
        if as_text is None:
            figures = given.str.fullmatch(
                r"[-+(−]?\W{0,2}\d[\d\W]*"
            ).sum()  # also 5%, $3 and 1,234.5
            as_text = max(numeric.sum(), figures) < len(given) / 2
        if as_text:
            return cells.to_numpy(dtype=str)
        with_comma = given[given.str.contains(",")]
        faults = {
            "is not a plain number. Correct it, or leave the column out of data.features": given[
                ~numeric
            ],
            "may have a decimal comma or a thousands separator. Save the column without commas": (
                with_comma if with_comma.str.fullmatch(_GROUPED).all() else given[:0]
            ),
        }
        if self.decimal_commas:
            grouped = given[given.str.fullmatch(r"[-+]?[1-9]\d{0,2}\.\d{3}")]
            faults["may have a thousands separator, since other cells have decimal commas"] = (
                grouped
            )
        values = pd.to_numeric(cells.str.replace(",", "."), errors="coerce").astype(float)
        faults["is beyond 1e100"] = cells[values.abs() >= 1e100]
        for fault, culprits in faults.items():
            if len(culprits):
                place = f"{self.path}, line {culprits.index[0]}, column {self.name(position)!r}"
                raise DataError(f"{place}: {culprits.iloc[0][:40]!r} {fault}.")
        return values.to_numpy()
