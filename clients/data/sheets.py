"""A table's cells, from one library call on a CSV, Parquet or .xlsx file."""

import io
import re
import warnings
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from clients.data.layout import Layout, find_layout, is_number, ragged, records
from clients.data.rows import GROUPED, MISSING, Wanted
from clients.errors import DataError

_SPELLINGS = {"NaN", *(spell(word) for word in MISSING for spell in (str.lower, str.upper))}


@dataclass(frozen=True)
class Sheet:
    origin: str
    cells: pd.DataFrame
    """Has its columns numbered from 0. Those that hold nothing but plain numbers are numeric."""
    header: list[str] | None
    written: Callable[[list[int]], pd.DataFrame]
    """Returns these columns as the text that the file has."""
    locate: Callable[[int, str], str]
    """Returns where a column first holds a text, such as "line 7"."""
    remark: str = ""
    decimal_commas: bool = False


def read_delimited(origin: str, open_text: Callable[[], TextIO], wanted: Wanted) -> Sheet:
    layout = find_layout(origin, open_text, wanted)
    columns = [[row[i] for row in layout.first_rows if i < len(row)] for i in range(layout.width)]
    text = [i for i, column in enumerate(columns) if not _all_numbers(column)]
    set_aside = {
        str(column).lower() for column in (*wanted.exclude, *wanted.categorical, wanted.group)
    }
    with_commas = {
        i: found
        for i, column in enumerate(columns)
        if (found := [cell for cell in column if "," in cell and is_number(cell)])
        and _all_numbers(column)
        and not {str(i + 1), layout.header and layout.header[i].lower()} & set_aside
    }
    decimal_commas = bool(with_commas) and layout.separator != ","

    def read(**options: Any) -> pd.DataFrame:
        with open_text() as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of mixed types, which are read again as text
            for _ in range(layout.skipped):
                file.readline()
            return pd.read_csv(
                file,
                sep=r"\s+" if layout.separator == " " else layout.separator,
                names=range(layout.width + 1),  # the last catches cells that should not be there
                index_col=False,
                keep_default_na=False,
                skipinitialspace=True,
                skip_blank_lines=layout.width > 1,
                **options,
            )

    def written(positions: list[int]) -> pd.DataFrame:
        if set(positions) <= set(text):
            return cells[positions]
        return read(dtype=dict.fromkeys(positions, object), na_values=missing(positions))[positions]

    def locate(position: int, value: str) -> str:
        with open_text() as file:
            for line, row in records(file, layout.separator):
                if line > layout.skipped and "".join(row[position : position + 1]).strip() == value:
                    return f"line {line}"
        return "a line"

    def missing(as_text: list[int]) -> dict[int, set[str]]:
        return dict.fromkeys(range(layout.width + 1), _SPELLINGS) | {i: {""} for i in as_text}

    try:
        cells = read(
            dtype=dict.fromkeys(text, object),
            na_values=missing(text) if text else _SPELLINGS,  # one set for all is quicker
            decimal="," if decimal_commas else ".",
        )
    except ValueError as error:
        _check_widths(origin, open_text, layout, layout.width)
        raise DataError(f"cannot read {origin} as a table: {error}") from None
    filled = cells.notna().any().to_numpy()
    used = int(np.flatnonzero(filled).max(initial=0)) + 1
    if used > layout.width or cells[used - 1].isna().any():  # pandas fills short rows in silence
        _check_widths(origin, open_text, layout, min(used, layout.width))
    _check_quotes(origin, open_text, layout, cells)
    for i, found in with_commas.items():
        if cells[i].dtype.kind == "f" and all(re.fullmatch(GROUPED, cell) for cell in found):
            cells[i] = cells[i].astype(
                object
            )  # its commas may group thousands, so look at the text
    del cells[layout.width]
    remark = f", below {layout.titles} line{'s' * (layout.titles > 1)} of title" * bool(
        layout.titles
    )
    return Sheet(origin, cells, layout.header, written, locate, remark, decimal_commas)


def _all_numbers(column: list[str]) -> bool:
    return all(is_number(cell) or cell in _SPELLINGS for cell in column[:20])


def _check_widths(origin: str, open_text: Callable[[], TextIO], layout: Layout, used: int) -> None:
    with open_text() as file:
        for line, cells in records(file, layout.separator):
            odd = "".join(cells if len(cells) < used else cells[layout.width :]).strip()
            if odd and line > layout.skipped:
                raise ragged(origin, line, cells, layout.separator)


def _check_quotes(
    origin: str, open_text: Callable[[], TextIO], layout: Layout, cells: pd.DataFrame
) -> None:
    """Refuse a cell that holds whole rows, as two stray quotes make one."""
    for position in (i for i, kind in cells.dtypes.items() if kind.kind == "O"):
        for word in (word for word in cells[position].unique() if "\n" in str(word)):
            if word.count(layout.separator) == word.count("\n") * (layout.width - 1):
                with open_text() as file:
                    line = _first_stray_quote(file, layout)
                if line:
                    raise DataError(
                        f'{origin}, line {line}, opens a quote (") that takes in the next rows. '
                        "Remove it, or quote the whole cell and double the quote."
                    )
                return


def _first_stray_quote(file: TextIO, layout: Layout) -> int | None:
    """Return the line of a record that spans lines which would each be a row without their quotes."""
    lines = file.readlines()
    starts = [line for line, _ in records(lines, layout.separator)]
    for start, end in pairwise([*starts, len(lines) + 1]):
        own = lines[start - 1 : end - 1]
        if len(own) > 1 and all(line.count(layout.separator) == layout.width - 1 for line in own):
            return start
    return None


def read_workbook(path: Path, wanted: Wanted) -> Sheet:
    """Return the first sheet, whose title and header are found as a CSV file's are."""
    try:
        with path.open("rb") as file, pd.ExcelFile(file, engine="openpyxl") as book:
            text = pd.read_excel(book, header=None, dtype=object, na_filter=False).to_csv(
                header=False, index=False
            )
            name, count = book.sheet_names[0], len(book.sheet_names)
    except (OSError, ValueError, LookupError, SyntaxError, zipfile.BadZipFile) as error:
        raise DataError(f"cannot read {path} as an .xlsx workbook: {error}") from None
    sheet = read_delimited(str(path), lambda: io.StringIO(text), replace(wanted, separator=","))
    return replace(
        sheet, remark=sheet.remark + f", on {name!r}, the first of {count} sheets" * (count > 1)
    )


def read_parquet(path: Path) -> Sheet:
    import duckdb

    try:
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
            literal = re.sub(r"[*?\[]", r"[\g<0>]", str(path))  # DuckDB takes a pattern
            frame = database.read_parquet(literal, hive_partitioning=False).df()
    except duckdb.Error as error:
        raise DataError(f"cannot read {path} as Parquet: {str(error).splitlines()[0]}") from None
    frame = frame.drop(columns=frame.filter(regex=r"^__index_level_\d+__$"))  # pandas' row numbers
    return from_frame(str(path), frame)


def from_frame(origin: str, frame: pd.DataFrame) -> Sheet:
    if frame.empty:
        raise DataError(f"{origin} holds no rows")
    cells = frame.set_axis(range(frame.shape[1]), axis=1).reset_index(drop=True)
    cells = cells.astype(
        {i: "string" for i, kind in cells.dtypes.items() if kind.kind not in "iuf"}
    )

    def written(positions: list[int]) -> pd.DataFrame:
        return cells[positions].astype("string")

    def locate(position: int, value: str) -> str:
        return f"row {written([position])[position].str.strip().eq(value).idxmax() + 1}"

    return Sheet(origin, cells, [str(name).strip() for name in frame], written, locate)
