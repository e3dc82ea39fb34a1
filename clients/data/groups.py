"""Choosing the id column whose rows belong together."""

from typing import Any, NamedTuple

import pandas as pd

from clients.data import identifiers
from clients.support.errors import DataError


class IdColumn(NamedTuple):
    """A column that `identifiers` takes for ids or names, with "" for a gap."""

    position: int
    heading: str
    holds: str
    ids: Any


def evident_group(origin: str, columns: list[IdColumn], clients: Any) -> int | None:
    """Return the position of a column whose values repeat: a person's id, a name, or another id.

    Without repeats a person's id is still of use, to compare files by.
    """
    columns = [
        column
        for column in columns
        if not (identifiers.is_part_of_a_name(column.heading) or _names_clients(column, clients))
    ]
    people = [
        c for c in columns if c.holds == identifiers.ID and identifiers.names_people(c.heading)
    ]
    # A bare `id` that never repeats only numbers the rows of its own file.
    people = [c for c in people if _repeats(c) or not identifiers.is_bare_id(c.heading)]
    people = people or [column for column in columns if column.holds == identifiers.NAMES]
    others = [column for column in columns if column.holds == identifiers.ID]
    for tier in (people, others):
        if repeating := list(filter(_repeats, tier)):
            return _coarsest(origin, repeating).position
    return people[0].position if people else None


def _repeats(column: IdColumn) -> bool:
    return not pd.Series(column.ids[column.ids != ""]).is_unique


def _names_clients(column: IdColumn, clients: Any) -> bool:
    """Return whether each client has one value, so that it could hold out none of its rows."""
    return _follows(column.ids, [""] * len(column.ids) if clients is None else clients)


def _follows(values: Any, keys: Any) -> bool:
    """Return whether rows with one key have one value."""
    pairs = pd.DataFrame({"key": keys, "value": values})[values != ""]
    return pairs.drop_duplicates()["key"].is_unique


def _coarsest(origin: str, columns: list[IdColumn]) -> IdColumn:
    first, *finer = sorted(columns, key=lambda column: len(set(column.ids)))
    for other in finer:
        known = other.ids != ""
        if not _follows(first.ids[known], other.ids[known]):
            raise DataError(
                f"both {first.heading!r} and {other.heading!r} look like ids in {origin}, and they "
                "cut across each other. Name the one whose rows must be held out together.",
                "data.group",
            )
    return first
