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


def text(value: str) -> Field:
    return Field(value, value)
