"""The results in the terminal: a line for each strategy, with the main columns that fit."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import groupby, takewhile

from rich.cells import cell_len, set_cell_size

from fedbatch.base.errors import printable
from fedbatch.results.columns import Column, result_columns
from fedbatch.results.settings import setting_text
from fedbatch.results.summary import Row
from fedbatch.results.sweep import swept_keys

_GAP = "  "


class ResultsTable:
    """The lines of a table that is at most `width` wide.

    Attributes:
        columns: The columns of results that it has room for.
        names_points: Whether each point gets a line of its own, since its keys do not fit in columns.
    """

    def __init__(self, rows: list[Row], width: int) -> None:
        first, *others = (column for column in result_columns(rows) if column.is_main)
        scores = _with_errors(first)
        room = max(min(width - _width(scores) - len(_GAP), width // 2), 8)
        labels = [row.label + " (baseline)" * row.is_baseline for row in rows]
        names = ["strategy", *map(_short_names(set(labels), room).__getitem__, labels)]
        keys = [[key, *(setting_text(r.point.get(key)) for r in rows)] for key in swept_keys(rows)]
        self.rows, self.names_points = rows, _width(*keys, names) > room
        left = [names] if self.names_points else [*keys, names]
        others = _those_that_fit(others, width - _width(*left, scores))
        self.columns = [first, *others]
        self._texts = [_padded(texts, str.ljust) for texts in left]
        self._texts += [_padded(texts, str.rjust) for texts in (scores, *map(_texts, others))]

    def lines(self) -> Iterator[str]:
        heading, *body = (_GAP.join(line).rstrip() for line in zip(*self._texts, strict=True))
        yield heading
        for point, own in groupby(
            zip(self.rows, body, strict=True), lambda pair: pair[0].point_name
        ):
            if self.names_points:
                yield f"At {point}:"
            yield from (line for _, line in own)


def _those_that_fit(columns: list[Column], room: int) -> list[Column]:
    """Return the most important columns in their order. Of the tails, the rarest comes first."""
    rarest = min((column.delta for column in columns if column.delta), default=None)
    kept = []
    for column in sorted(columns, key=lambda column: column.delta not in (None, rarest)):
        if (room := room - len(_GAP) - _width(_texts(column))) >= 0:
            kept.append(column)
    return sorted(kept, key=columns.index)


def _texts(column: Column) -> list[str]:
    return [column.heading, *(field.text for field in column.fields)]


def _with_errors(column: Column) -> list[str]:
    """Return the column's heading and values, each with its standard error if it has one."""
    notes = [field.note.partition("\n")[0] for field in column.fields]
    errors = _padded([f" {note}" if note.startswith("±") else "" for note in notes], str.ljust)
    return [
        column.heading,
        *(f.text + error for f, error in zip(column.fields, errors, strict=True)),
    ]


def _width(*columns: list[str]) -> int:
    return sum(max(map(cell_len, map(printable, texts))) + len(_GAP) for texts in columns) - len(
        _GAP
    )


def _padded(texts: list[str], justify: Callable[[str, int], str]) -> list[str]:
    width = _width(texts)
    return [justify(text, width - cell_len(text) + len(text)) for text in map(printable, texts)]


def _short_names(labels: set[str], width: int) -> dict[str, str]:
    """Return each label within the width. Those that would look alike start where they differ."""
    names = {label: _shortened(label, width) for label in labels}
    for name, count in Counter(names.values()).items():
        if count > 1:
            alike = [label for label in labels if names[label] == name]
            shared = takewhile(lambda letters: len(set(letters)) == 1, zip(*alike, strict=False))
            start = max(len(list(shared)) - width // 4, 0)
            names |= {label: _shortened(f"…{label[start:]}", width) for label in alike}
    return names


def _shortened(label: str, width: int) -> str:
    """Return the label without its middle if it is too long, since labels often differ at the end."""
    if cell_len(label := printable(label)) <= width:
        return label
    end = set_cell_size(label[::-1], width // 2)[::-1]
    return f"{set_cell_size(label, width - width // 2 - 1)}…{end}"
