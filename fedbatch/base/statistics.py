"""Distribution-free statistics of trials. A diverged trial is +∞ and is never dropped."""

import bisect
import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special  # scipy.stats would add most of a second to every command

Values = NDArray[np.float64]

MISS = 0.05
"""How often an interval may miss: all of them are 95% intervals."""


def trials_needed(delta: float) -> int:
    """For the interval of the 1 − δ quantile to have an upper end."""
    return math.ceil(math.log(MISS / 2) / math.log1p(-delta))


def binomial_cdf(k: int, n: int, chance: float) -> float:
    return float(special.betaincc(k + 1, n - k, chance)) if k < n else 1.0


@lru_cache(maxsize=1024)
def _interval_ranks(n: int, delta: float) -> tuple[int, int]:
    low, high = (
        bisect.bisect_left(range(n), level, key=lambda k: binomial_cdf(k, n, 1 - delta))
        for level in (MISS / 2, 1 - MISS / 2)
    )
    return low, high + 1


def quantile(ordered: Values, delta: float) -> dict[str, float]:
    """The 1 − δ quantile of sorted values, as an order statistic with an interval of two more.

    With fewer than 1/δ trials the quantile lies beyond what was seen, and its value is NaN.
    """
    n = len(ordered)
    beyond = math.floor(n * delta * (1 + 1e-12))
    low, high = _interval_ranks(n, delta)

    def at(rank: int) -> float:
        return -math.inf if rank < 1 else math.inf if rank > n else float(ordered[rank - 1])

    return {"value": at(n - beyond) if beyond else math.nan, "low": at(low), "high": at(high)}


def describe(values: Values, deltas: list[float]) -> dict[str, Any]:
    ordered, n = np.sort(values), len(values)
    with np.errstate(over="ignore", invalid="ignore"):
        return {
            "mean": values.mean(),
            "stderr": values.std(ddof=1) / math.sqrt(n) if n > 1 else math.nan,
            "median": ordered[(n - 1) // 2] / 2 + ordered[n // 2] / 2,
            "tail": [
                {"delta": delta, **quantile(ordered, delta), "trials_needed": trials_needed(delta)}
                for delta in deltas
            ],
        }


def describe_from_below(values: Values, deltas: list[float]) -> dict[str, Any]:
    """For a metric whose bad end is the low one."""
    mirrored = describe(-values, deltas)
    tails = [
        t | {"value": -t["value"], "low": -t["high"], "high": -t["low"]} for t in mirrored["tail"]
    ]
    return mirrored | {"mean": -mirrored["mean"], "median": -mirrored["median"], "tail": tails}


def paired(first: Values, second: Values) -> dict[str, Any]:
    """Trial by trial: the median of second − first with its interval, and the sign test."""
    with np.errstate(invalid="ignore"):
        differences = np.where(first == second, 0.0, second - first)  # two infinities tie
    wins, losses = int((differences > 0).sum()), int((differences < 0).sum())
    differences.sort()
    return {
        "difference": quantile(differences, 0.5),
        "wins": wins,
        "losses": losses,
        "p": min(1.0, 2 * binomial_cdf(min(wins, losses), wins + losses, 0.5)),
    }


def violation_rate(violations: int, trials: int, delta: float) -> dict[str, Any]:
    """With its Clopper-Pearson interval, and whether that confirms a rate of at most δ."""
    held = trials - violations
    low = special.betaincinv(violations, held + 1, MISS / 2) if violations else 0.0
    high = special.betaincinv(violations + 1, held, 1 - MISS / 2) if held else 1.0
    verdict = "confirmed" if high <= delta else "refuted" if low > delta else "inconclusive"
    return {
        "violations": violations,
        "rate": violations / trials,
        "low": low,
        "high": high,
        "verdict": verdict,
    }
