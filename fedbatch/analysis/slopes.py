"""Rates: straight lines through a sweep's errors on log-log axes."""

import math
from collections.abc import Iterator

import numpy as np

from fedbatch.results.summary import Row, Slope
from fedbatch.results.sweep import Line, is_number, lines_along, swept_keys


def fit_slopes(rows: list[Row]) -> list[Slope]:
    """Return each strategy's slope along each swept key."""
    lines = ((key, line) for key in swept_keys(rows) for line in lines_along(rows, key))
    return [slope for key, line in lines for slope in _slopes(key, line)]


def _slopes(key: str, line: Line) -> Iterator[Slope]:
    for label in dict.fromkeys(row.label for row in line.rows):
        pairs = [(r.point[key], r.score) for r in line.rows if r.label == label and _fits(r, key)]
        if len({x for x, _ in pairs}) < 2:
            continue
        (x, y), n = np.log(pairs).T, len(pairs)
        across = x - x.mean()
        slope = across @ y / (across @ across)
        residuals = y - y.mean() - slope * across
        variance = residuals @ residuals / (across @ across) / (n - 2) if n > 2 else math.nan
        yield Slope(
            key=key,
            label=label,
            fixed=line.fixed,
            slope=slope,
            stderr=math.sqrt(variance),
            intercept=y.mean() - slope * x.mean(),
            points=n,
        )


def _fits(row: Row, key: str) -> bool:
    """Return whether the row is a point on log-log axes. Only an error has a rate."""
    is_positive = is_number(row.point[key]) and row.point[key] > 0 and row.score > 0
    return is_positive and not (row.has_failed or row.higher_is_better)
