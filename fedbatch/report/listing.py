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
    on_request: frozenset[int] = frozenset()
    """The columns that are hidden until the reader asks for them."""

    @property
    def name_column(self) -> int:
        """The column that stays in view. It names a row, together with those before it."""
        found = (
            self.headings.index(name) for name in ("client", "strategy") if name in self.headings
        )
        return next(found, 0)

    @property
    def classes(self) -> list[str]:
        """Each column's classes in report.css."""

        def of(column: int) -> str:
            applies = {
                "text": any(isinstance(row[column].value, str) for row in self.shown),
                "key": column < self.name_column,
                "name": column == self.name_column,
                "extra": column in self.on_request,
            }
            return " ".join(filter(applies.get, applies))

        return list(map(of, range(len(self.headings))))

    def place_of(self, row: list[Field]) -> str:
        """Return what the columns before the name say, for a screen that has no room for them."""
        named = zip(self.headings[: self.name_column], row, strict=False)
        return ", ".join(
            f.text if key in ("strategy", "point") else f"{key} = {f.text}" for key, f in named
        )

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
