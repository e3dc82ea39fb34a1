"""A table of the report."""

from dataclasses import dataclass

from fedbatch.results.table import Field

MAX_ROWS = 2000


@dataclass(frozen=True)
class Listing:
    name: str
    title: str
    caption: str
    headings: list[str]
    rows: list[list[Field]]
    """May go on past `MAX_ROWS`, which says that some are left out."""

    @property
    def shown(self) -> list[list[Field]]:
        return self.rows[:MAX_ROWS]

    @property
    def limit_note(self) -> str:
        """Says that rows are missing, if any are."""
        if len(self.rows) <= MAX_ROWS:
            return ""
        return f"This table stops after {len(self.shown):,} rows. summary.json has them all."


def text(value: str) -> Field:
    return Field(value, value)
