"""Where the table lies in a CSV file: its separator, its first line and its header.

Only the first lines are looked at. `data.separator` and `data.header` settle what they leave open.
"""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import TextIO

from clients.data.rows import MISSING, NO_NUMBER, NO_VALUE, NUMBER, ReadOptions
from clients.support.errors import DataError, QuotingError

_LINES_PROBED, _FEWEST_LINES_PROBED, _CHARACTERS_PROBED = 200, 24, 500_000
_SEPARATORS = ",;\t|"
_YEARS = range(1800, 2200)

Cells = list[str]
is_number = re.compile(NUMBER).fullmatch

csv.field_size_limit(2**31 - 1)


@dataclass(frozen=True)
class Layout:
    origin: str
    open_text: Callable[[], TextIO]
    separator: str
    width: int
    header: Cells | None
    skipped: int
    """The number of lines before the first row, the header among them."""
    titles: int
    """How many of them hold text and are not the header."""
    first_rows: list[Cells]

    def rows(self) -> Iterator[tuple[int, Cells]]:
        """Yield the `records` below the header."""
        with self.open_text() as file:
            yield from (each for each in records(file, self.separator) if each[0] > self.skipped)


def records(file: Iterable[str], separator: str) -> Iterator[tuple[int, Cells]]:
    """Yield each record's cells, with the number of its first line."""
    reader, line = csv.reader(file, delimiter=separator, skipinitialspace=True), 1
    for cells in reader:
        yield line, cells
        line = reader.line_num + 1


def find_layout(origin: str, open_text: Callable[[], TextIO], options: ReadOptions) -> Layout:
    with open_text() as file:
        head = file.readlines(_CHARACTERS_PROBED)[:_LINES_PROBED]
        count = max(len(head), _FEWEST_LINES_PROBED)
    heads = {}
    marks = [mark for mark in _SEPARATORS if mark in "".join(head)]
    spaced = options.labelled or len(options.listed_features) > 1  # or a cell may be all of a line
    for mark in options.separator or marks or ", "[: 1 + spaced]:
        with open_text() as file:
            lines = ((n, [cell.strip() for cell in row]) for n, row in records(file, mark) if row)
            heads[mark] = list(islice(lines, count))
    separator = options.separator or _separator(
        origin, {s: [r for _, r in h] for s, h in heads.items()}
    )
    lines_at, rows = [n for n, _ in heads[separator]], [row for _, row in heads[separator]]
    if not any(map(any, rows)):
        raise DataError(f"{origin} holds no rows")
    width = _usual_width(rows)
    used = max(_extent(row) for row in rows if len(row) == width)
    fitting = [i for i, row in enumerate(rows) if _extent(row) <= width and len(row) >= used]
    start = next((i for i in fitting if not _is_title(rows[i], used)), fitting[0])

    def has_header(at: int) -> bool:
        return _has_header(origin, rows[at], [row for row in rows[at + 1 :] if any(row)], options)

    while _is_comment(rows[start]) and start + 1 in fitting and has_header(start + 1):
        start += 1
    may_lie_above = options.header or (options.header is None and not has_header(start))
    if may_lie_above and start and _omits_row_names(rows[start - 1], rows[start:], width):
        start -= 1
        rows[start] = ["", *rows[start]]
    named = has_header(start) if options.header is None else options.header
    for line, row in zip(lines_at[:start], rows[:start], strict=True):
        filled = [cell for cell in row if cell]
        may_head = options.header is not False and len(filled) == used - 1 and not has_header(start)
        if len(filled) > 1 and not _is_comment(row) and (may_head or all(map(is_number, filled))):
            raise ragged(origin, line, row, separator)
    if not (named or options.labelled):  # a row of one value is then no title
        start = next(i for i in fitting if i == start or not _is_comment(rows[i]))
    if start + named == len(rows):
        raise DataError(f"{origin} has a header and no rows")
    return Layout(
        origin,
        open_text,
        separator,
        width,
        (rows[start] + [""] * width)[:width] if named else None,
        lines_at[start + named] - 1 if width > 1 else lines_at[start] - 1 + named,
        sum(map(any, rows[:start])),
        rows[start + named :],
    )


def ragged(origin: str, line: int, cells: Cells, separator: str) -> DataError:
    return QuotingError(
        f"{origin}, line {line}, has another number of cells than the rest: ",
        repr(separator.join(cells)[:60]),
        ". Correct it, or set data.separator or data.header.",
    )


def _omits_row_names(header: Cells, below: list[Cells], width: int) -> bool:
    """Return whether this is a header as R writes it, without a cell above the rows' names."""
    return (
        len(header) == width - 1 > 1
        and all(name and not is_number(name) for name in header)
        and not _is_comment(header)
        and all(row[0].isdecimal() or not is_number(row[0]) for row in below)
        and len({row[0] for row in below}) == len(below)
    )


def _extent(row: Cells) -> int:
    """Return how many cells the row has without the empty ones at its end."""
    return next((len(row) - i for i, cell in enumerate(reversed(row)) if cell), 0)


def _usual_width(rows: list[Cells]) -> int:
    counts = Counter(len(row) for row in rows if any(row))
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _is_comment(row: Cells) -> bool:
    return row[0].startswith(("# ", "##"))


def _is_title(row: Cells, used: int) -> bool:
    filled = [cell for cell in row if cell]
    return not filled or (len(filled) == 1 < used and not is_number(filled[0]))


def _separator(origin: str, heads: dict[str, list[Cells]]) -> str:
    """Return the one that gives the most lines equal widths, and among those, the most numbers.

    `csv.Sniffer` would guess where this refuses, and misreads some files.
    """
    merits = {}
    for mark, rows in heads.items():
        if (width := _usual_width(rows)) > 1:
            even = [row for row in rows if len(row) == width and any(row)]
            numbers = sum(bool(is_number(cell)) for cell in even[-1]) / width
            merits[mark] = len(even), numbers
    best = [mark for mark in merits if merits[mark] == max(merits.values())]
    if len(best) > 1:
        raise DataError(
            f"{origin} could be separated by {best[0]!r} or by {best[1]!r}. Set data.separator."
        )
    return best[0] if best else ","


def _has_header(origin: str, first: Cells, below: list[Cells], options: ReadOptions) -> bool:
    filled = {i: cell for i, cell in enumerate(first) if cell}
    if len(first) > 2 and list(filled.values()) == [str(n) for n in range(len(filled))]:
        return True  # as pandas names columns that have no names
    gaps = {*MISSING, *NO_VALUE, *(word.lower() for word in options.na_values or ())}
    words = {
        i
        for i, cell in filled.items()
        if cell.lower() not in gaps and not re.fullmatch(f"{NUMBER}|{NO_NUMBER}", cell.lower())
    }
    asked = {name.lower() for name in options.column_names(len(first))}
    if any(cell.lower() in asked for cell in filled.values()):
        return True

    def column(i: int) -> Cells:
        return [row[i] for row in below if i < len(row)]

    # Words that never come again head their columns. Words that do are categories.
    unique = {i for i in words if first[i] not in column(i)}
    if unique and (unique == filled.keys() or any(any(map(is_number, column(i))) for i in unique)):
        return True
    whole = {i: int(cell) for i, cell in filled.items() if re.fullmatch(r"[0-9]{1,9}", cell)}
    if len(whole) < 2 or unique | whole.keys() != filled.keys():
        return False
    if not all(a < b for a, b in pairwise(whole.values())):
        return False
    years = all(a in _YEARS and b - a <= 10 for a, b in pairwise(whole.values()))
    if not all(_stands_apart(value, column(i), years) for i, value in whole.items()):
        return False
    if years:
        return True
    if len(below) < 10:
        return False
    raise QuotingError(
        f"{origin} begins with ",
        repr(", ".join(first)[:60]),
        ", which could be a header or a row. Set data.header to true or false.",
    )


def _stands_apart(value: float, cells: Cells, is_year: bool) -> bool:
    """Return whether a number is unlike those below it: far from them, or the only year."""
    values = [float(cell.replace(",", ".")) for cell in cells if is_number(cell)]
    if not values:
        return False
    low, high = min(values), max(values)
    if is_year and not any(other in _YEARS for other in values):
        return True
    return not 2 * low - high <= value <= 2 * high - low
