"""Rates: straight lines through a sweep's errors on log-log axes."""

import json
from collections import defaultdict
from typing import Any

import numpy as np

from fedbatch.results.comparisons import Row, score
from fedbatch.results.statistics import Values
from fedbatch.results.table import swept_keys


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def lines_along(rows: list[Row], key: str) -> list[tuple[dict[str, Any], list[Row]]]:
    """The rows in groups that hold the other swept keys fixed, each with those keys' values.

    Where the keys only ever change together, all rows are one group.
    """
    groups = defaultdict(list)
    for row in rows:
        if key in row["point"]:
            groups[json.dumps({k: v for k, v in row["point"].items() if k != key})].append(row)
    if all(len({repr(row["point"][key]) for row in group}) == 1 for group in groups.values()):
        return [({}, [row for group in groups.values() for row in group])]
    return [(json.loads(fixed), group) for fixed, group in groups.items()]


def fit_slopes(rows: list[Row]) -> list[dict[str, Any]]:
    """Over the points where the key and the score are both positive and finite."""
    slopes = []
    for key in swept_keys(rows):
        for fixed, group in lines_along(rows, key):
            for label in dict.fromkeys(row["label"] for row in group):
                pairs = [(r["point"][key], score(r)) for r in group if r["label"] == label]
                usable = [(x, y) for x, y in pairs if is_number(x) and x > 0 and 0 < y < np.inf]
                if len({x for x, _ in usable}) < 2:
                    continue
                slopes.append(
                    {"key": key, "label": label, "fixed": fixed, **_line(*np.log(usable).T)}
                )
    return slopes


def _line(x: Values, y: Values) -> dict[str, Any]:
    across = x - x.mean()
    slope = across @ y / (across @ across)
    residuals = y - y.mean() - slope * across
    stderr = (
        np.sqrt(residuals @ residuals / (across @ across) / (len(x) - 2)) if len(x) > 2 else None
    )
    return {
        "slope": slope,
        "stderr": stderr,
        "intercept": y.mean() - slope * x.mean(),
        "points": len(x),
    }
