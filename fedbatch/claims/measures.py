"""What experiments read off their rows, and how they word it."""

from collections.abc import Sequence

import numpy as np

from clients.support.arrays import Floats
from fedbatch.base.numbers import times
from fedbatch.results.summary import Row


def mean(row: Row, metric: str) -> float:
    return row.final[metric].mean


def slope(line: Sequence[tuple[float, float]]) -> float:
    """Return the least-squares slope on logarithmic axes."""
    with np.errstate(all="ignore"):
        x, y = np.log(line).T
        return float(np.cov(x, y)[0, 1] / x.var(ddof=1))


def span(ratios: Sequence[float] | Floats, digits: int = 2) -> str:
    """Return the range of some ratios, as in "2× to 5×"."""
    low, high = (times(end(ratios), digits) for end in (min, max))
    return low if low == high else f"{low} to {high}"


def is_at(row: Row, metric: str, level: float) -> bool:
    """Return whether the mean is within 4.5 standard errors of its closed form."""
    return abs(mean(row, metric) - level) < 4.5 * row.final[metric].stderr


def of_levels(rows: Sequence[Row], metric: str, levels: Sequence[float]) -> str:
    """Return how the means stand to their closed forms, in words."""
    ratios = [mean(row, metric) / level for row, level in zip(rows, levels, strict=True)]
    return f"the mean is {span(ratios, 3)} its closed form"
