"""Rows along the keys of a sweep."""

import json
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from fedbatch.results.summary import Keys, Row


class Line(NamedTuple):
    """The rows along one swept key, at fixed values of the others."""

    fixed: Keys
    rows: list[Row]


def swept_keys(rows: Iterable[Row]) -> list[str]:
    return list(dict.fromkeys(key for row in rows for key in row.point))


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def lines_along(rows: list[Row], key: str) -> list[Line]:
    """Return the lines along a key. Where the keys only ever change together, there is one."""
    groups = defaultdict(list)
    for row in rows:
        if key in row.point:
            groups[json.dumps({k: v for k, v in row.point.items() if k != key})].append(row)
    if all(len({repr(row.point[key]) for row in group}) == 1 for group in groups.values()):
        return [Line({}, [row for group in groups.values() for row in group])]
    return [Line(json.loads(fixed), group) for fixed, group in groups.items()]
