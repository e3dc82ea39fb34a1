"""A table of the report."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

from fedbatch.results.summary import Row
from fedbatch.results.sweep import swept_keys
from fedbatch.results.table import Field, name_fields, number_field

MAX_ROWS = 2000


@dataclass(frozen=True)
class Listing:
    name: str
    title: str
    caption: str
    headings: list[str]
    rows: list[list[Field]]
    """The rows, of which only the first `MAX_ROWS` are shown."""

    @property
    def shown(self) -> list[list[Field]]:
        return self.rows[:MAX_ROWS]

    @property
    def limit_note(self) -> str:
        if len(self.rows) <= MAX_ROWS:
            return ""
        return f"This table stops after {len(self.shown):,} rows. summary.json has them all."


def by_cell(
    rows: list[Row], headings: list[str], lines: Iterable[tuple[Row, list[Field]]]
) -> tuple[list[str], list[list[Field]]]:
    """Return a listing's headings and rows, with each line behind its cell's point and label.

    A short line is filled with dashes.
    """
    keys = swept_keys(rows)
    return [*keys, "strategy", *headings], [
        [*name_fields(row, keys), *fields, *[number_field()] * (len(headings) - len(fields))]
        for row, fields in islice(lines, MAX_ROWS + 1)
    ]
