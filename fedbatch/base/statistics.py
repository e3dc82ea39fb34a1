"""Distribution-free statistics of trials. A diverged trial is +∞ and is never dropped."""

import bisect
import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special  # scipy.stats would add most of a second to every command

Values = NDArray[np.float64]

USUAL_DELTAS = (0.05, 0.01)
"""The shares of runs whose tails a scenario reports by default."""
MISS = 0.05
"""The chance that an interval misses. All of them are 95% intervals."""


class Quantile(NamedTuple):
    """A quantile, with its interval."""

    value: float
    low: float
    high: float


class ViolationRate(NamedTuple):
    """A rate with its Clopper-Pearson interval, and what that says of a promised δ."""

    rate: float
    low: float
    high: float
    verdict: str


def trials_needed(delta: float) -> int:
    """Return the trials needed for the interval of the 1 − δ quantile to have an upper end."""
    return math.ceil(math.log(MISS / 2) / math.log1p(-delta))


def binomial_cdf(k: int, n: int, chance: float) -> float:
    return float(special.betaincc(k + 1, n - k, chance)) if k < n else 1.0


@lru_cache(maxsize=1024)
def _interval_ranks(n: int, delta: float, miss: float) -> tuple[int, int]:
    low, high = (
        bisect.bisect_left(range(n), level, key=lambda k: binomial_cdf(k, n, 1 - delta))
        for level in (miss / 2, 1 - miss / 2)
    )
    return low, high + 1


def quantile(ordered: Values, delta: float, miss: float = MISS) -> Quantile:
    """Return the 1 − δ quantile of sorted values, as an order statistic with an interval of two more.

    With fewer than 1/δ trials the quantile lies beyond what was seen, and its value is NaN.
    """
    n = len(ordered)
    beyond = math.floor(n * delta * (1 + 1e-12))
    low, high = _interval_ranks(n, delta, miss)

    def at(rank: int) -> float:
        return -math.inf if rank < 1 else math.inf if rank > n else float(ordered[rank - 1])

    return Quantile(at(n - beyond) if beyond else math.nan, at(low), at(high))


def median(ordered: Values) -> Any:
    """Return the median of values sorted along the last axis. Halving first avoids overflow."""
    n = ordered.shape[-1]
    return ordered[..., (n - 1) // 2] / 2 + ordered[..., n // 2] / 2


def level_of(statistic: float | str) -> float | None:
    """Return the level of the quantile that a statistic is, or None for the mean."""
    return {"mean": None, "median": 0.5}[statistic] if isinstance(statistic, str) else statistic


@np.errstate(over="ignore", invalid="ignore")
def statistic_of(values: Values, statistic: float | str) -> Any:
    """Return the "mean", the "median" or a quantile over the last axis."""
    if isinstance(statistic, str):
        return median(np.sort(values)) if statistic == "median" else values.mean(axis=-1)
    return np.quantile(values, statistic, axis=-1, method="inverted_cdf")


@np.errstate(all="ignore")
def standard_error(values: Values, instances: int = 1) -> Any:
    """Return the standard error of the mean over the last axis, between instances if several."""
    if instances > 1:
        values = values.reshape(*values.shape[:-1], instances, -1).mean(axis=-1)
    return values.std(axis=-1) / np.sqrt(values.shape[-1] - 1)


def violation_rate(violations: int, trials: int, delta: float) -> ViolationRate:
    held = trials - violations
    low = special.betaincinv(violations, held + 1, MISS / 2) if violations else 0.0
    high = special.betaincinv(violations + 1, held, 1 - MISS / 2) if held else 1.0
    verdict = "confirmed" if high <= delta else "refuted" if low > delta else "inconclusive"
    return ViolationRate(violations / trials, low, high, verdict)
