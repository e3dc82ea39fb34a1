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
from clients.data.rows import GROUPED, MISSING, ReadOptions
from clients.support.errors import DataError, QuotingError

_SPELLINGS = {"NaN", *(spell(word) for word in MISSING for spell in (str.lower, str.upper))}
UNNAMED = "__index_level_{}__"
"""The heading that Parquet gives a level of an index without a name."""


@dataclass(frozen=True)
class Sheet:
    """A table as its file has it.

    Attributes:
        cells: Its columns, numbered from 0. Those that hold nothing but plain numbers are numeric.
        written: A function that returns some of the columns as the text that the file has.
        locate: A function that says where a column first holds a text, such as "line 7".
        separator: The character between the cells, in a text file.
        index_columns: How many of the last columns are a DataFrame's index.
    """

    origin: str
    cells: pd.DataFrame
    header: list[str] | None
    written: Callable[[list[int]], pd.DataFrame]
    locate: Callable[[int, str], str]
    remark: str = ""
    separator: str | None = None
    decimal_commas: bool = False
    index_columns: int = 0


def read_delimited(origin: str, open_text: Callable[[], TextIO], options: ReadOptions) -> Sheet:
    layout = find_layout(origin, open_text, options)
    columns = [[row[i] for row in layout.first_rows if i < len(row)] for i in range(layout.width)]
    text = [i for i, column in enumerate(columns) if not _all_numbers(column)]
    set_aside = {
        str(column).lower() for column in (*options.exclude, *options.categorical, options.client)
    }
    with_commas = {
        i: found
        for i, column in enumerate(columns)
        if (found := [cell for cell in column if "," in cell and is_number(cell)])
        and _all_numbers(column)
        and not {str(i + 1), layout.header and layout.header[i].lower()} & set_aside
    }
    decimal_commas = bool(with_commas) and layout.separator != ","

    def read(**keywords: Any) -> pd.DataFrame:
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
                **keywords,
            )

    def written(positions: list[int]) -> pd.DataFrame:
        if set(positions) <= set(text):
            return cells[positions]
        return read(dtype=dict.fromkeys(positions, object), na_values=missing(positions))[positions]

    def locate(position: int, value: str) -> str:
        lines = (n for n, row in layout.rows() if "".join(row[position:][:1]).strip() == value)
        return next((f"line {line}" for line in lines), "a line")

    def missing(as_text: list[int]) -> dict[int, set[str]]:
        return dict.fromkeys(range(layout.width + 1), _SPELLINGS) | {i: {""} for i in as_text}

    try:
        cells = read(
            dtype=dict.fromkeys(text, object),
            na_values=missing(text) if text else _SPELLINGS,  # one set for all is quicker
            decimal="," if decimal_commas else ".",
        )
    except ValueError as error:
        _check_widths(layout, layout.width)
        raise QuotingError(f"cannot read {origin} as a table: ", str(error)) from None
    filled = cells.notna().any().to_numpy()
    used = int(np.flatnonzero(filled).max(initial=0)) + 1
    if used > layout.width or cells[used - 1].isna().any():  # pandas fills short rows in silence
        _check_widths(layout, min(used, layout.width))
    _check_quotes(layout, cells)
    _check_one_header(layout, cells)
    for i, found in with_commas.items():
        if cells[i].dtype.kind == "f" and all(re.fullmatch(GROUPED, cell) for cell in found):
            cells[i] = cells[i].astype(object)  # its commas may group thousands: look at the text
    for i, column in enumerate(columns if with_commas else ()):
        dotted = [cell.replace(".", ",") for cell in column if "." in cell]
        if cells[i].dtype.kind == "f" and dotted and all(re.fullmatch(GROUPED, n) for n in dotted):
            cells[i], decimal_commas = cells[i].astype(object), True  # so may its points
    del cells[layout.width]
    titles = layout.titles
    remark = f", below {titles} line{'s' * (titles > 1)} of title" if titles else ""
    return Sheet(
        origin, cells, layout.header, written, locate, remark, layout.separator, decimal_commas
    )


def _all_numbers(column: list[str]) -> bool:
    return all(is_number(cell) or cell in _SPELLINGS for cell in column[:20])


def _check_widths(layout: Layout, used: int) -> None:
    for line, cells in layout.rows():
        if "".join(cells if len(cells) < used else cells[layout.width :]).strip():
            raise ragged(layout.origin, line, cells, layout.separator)


def _check_one_header(layout: Layout, cells: pd.DataFrame) -> None:
    """Refuse a header that comes again, as it does where files were joined end to end."""
    header = layout.header or []
    last = max((i for i, name in enumerate(header) if name and not is_number(name)), default=0)
    if not last or cells[last].dtype.kind != "O" or not cells[last].isin([header[last]]).any():
        return
    for line, row in layout.rows():
        if [name for cell in row if (name := cell.strip('\ufeff" \t'))] == [*filter(None, header)]:
            raise DataError(
                f"{layout.origin}, line {line}, repeats the header. Remove that line, or if the file "
                "joins those of several clients, list them in data.path."
            )


def _check_quotes(layout: Layout, cells: pd.DataFrame) -> None:
    """Refuse a cell that holds whole rows, as two stray quotes make one."""
    mark, a_row = layout.separator, layout.width - 1
    text = (cells[i].unique() for i, kind in cells.dtypes.items() if kind.kind == "O")
    spanning = (word for words in text for word in words if "\n" in str(word))
    if not any(word.count(mark) == word.count("\n") * a_row for word in spanning):
        return
    with layout.open_text() as file:
        lines = file.readlines()
    starts = [line for line, _ in records(lines, mark)]
    for start, end in pairwise([*starts, len(lines) + 1]):
        if end > start + 1 and all(
            each.count(mark) == a_row for each in lines[start - 1 : end - 1]
        ):
            raise DataError(
                f'{layout.origin}, line {start}, opens a quote (") that takes in the next rows. '
                "Remove it, or quote the whole cell and double the quote."
            )


def read_workbook(path: Path, options: ReadOptions) -> Sheet:
    """Return the first visible sheet, whose title and header are found as a CSV file's are."""
    keywords = {"read_only": False}  # or else openpyxl does not see merged cells
    try:
        with (
            path.open("rb") as file,
            pd.ExcelFile(file, "openpyxl", engine_kwargs=keywords) as book,
        ):
            first, *others = (s for s in book.book.worksheets if s.sheet_state == "visible")
            _unmerge(first)
            cells = pd.read_excel(book, first.title, header=None, dtype=object, na_filter=False)
    except (OSError, ValueError, LookupError, SyntaxError, zipfile.BadZipFile) as error:
        raise QuotingError(f"cannot read {path} as an .xlsx workbook: ", str(error)) from None
    text = cells.to_csv(header=False, index=False)
    sheet = read_delimited(str(path), lambda: io.StringIO(text), replace(options, separator=","))
    place = f", on {first.title!r}, the first of {len(others) + 1} sheets" * bool(others)
    return replace(sheet, remark=sheet.remark + place, separator=None)


def _unmerge(sheet: Any) -> None:
    """Give each row of a merged cell its value. Not each column: a title would become a header."""
    for block in list(sheet.merged_cells.ranges):
        sheet.unmerge_cells(block.coord)
        value = sheet.cell(block.min_row, block.min_col).value
        for row in range(block.min_row + 1, block.max_row + 1):
            sheet.cell(row, block.min_col, value)


def read_parquet(path: Path) -> Sheet:
    try:
        with path.open("rb") as file:
            frame = pd.read_parquet(file, dtype_backend="numpy_nullable")
    except (OSError, ValueError, TypeError, NotImplementedError) as error:
        raise QuotingError(f"cannot read {path} as Parquet: ", str(error).split("\n")[0]) from None
    return from_frame(str(path), frame)


def from_frame(origin: str, frame: pd.DataFrame) -> Sheet:
    """Return a DataFrame's columns, and after them its index, unless that only counts the rows."""
    if frame.empty:
        raise DataError(f"{origin} holds no rows")
    names = [UNNAMED.format(i) if n is None else n for i, n in enumerate(frame.index.names)]
    only_counts = isinstance(frame.index, pd.RangeIndex) and frame.index.name is None
    levels = {name: i for i, name in enumerate(names) if name not in frame and not only_counts}
    index = [pd.Series(frame.index.get_level_values(i)) for i in levels.values()]
    cells = pd.concat([frame.reset_index(drop=True), *index], axis=1, ignore_index=True)
    kinds = {i: kind.kind for i, kind in cells.dtypes.items() if kind.kind not in "iu"}
    for i in (i for i, kind in kinds.items() if kind in "OS"):
        if any(isinstance(cell, bytes) for cell in cells[i].dropna().iloc[:1]):  # such as UUIDs
            cells[i] = cells[i].astype(object).map(bytes.hex, na_action="ignore")
    cells = cells.astype({i: "float64" if kind == "f" else "string" for i, kind in kinds.items()})

    def written(positions: list[int]) -> pd.DataFrame:
        return cells[positions].astype("string")

    def locate(position: int, value: str) -> str:
        return f"row {written([position])[position].str.strip().eq(value).idxmax() + 1}"

    header = [str(name).strip() for name in (*frame, *levels)]
    return Sheet(origin, cells, header, written, locate, index_columns=len(levels))
