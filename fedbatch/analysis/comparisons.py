"""Whether one strategy is clearly ahead of another, on the same trials or the same instances."""

import math
from typing import Any

import numpy as np

from fedbatch.analysis.significance import mean_is_lower, mean_lead, quantile_is_lower
from fedbatch.base.numbers import number
from fedbatch.base.statistics import Values, paired
from fedbatch.results.ranking import FEWEST_TRIALS, score
from fedbatch.results.summary import Row

_FEWEST_DIVERGED = 3
"""Of two equal methods, one diverges in this many trials and the other in none 1 time in 32."""


def compare(ahead: Row, behind: Row, ours: Values, theirs: Values, miss: float) -> dict[str, Any]:
    """Compare the values of each trial, or else of each instance. `ahead` has the lower score.

    `verdict` is `clear`, which is wrong at most `miss` of the time, or says why the lead does not count.
    """
    low, high, by_instance = score(ahead), score(behind), ahead["instances"] > 1
    rounding = max(1e-13 * abs(number(ahead["optimum"] or 0)), 1e-26)
    exact = ahead["deterministic"] and behind["deterministic"] and not by_instance
    statistic = "mean" if by_instance else ahead["statistic"]
    # A training error is a square. A held-out metric is a mean over rows, and differs evenly.
    skewed = not (by_instance and ahead["metric"].startswith(("test_", "validation_")))
    if ahead["minibatch_size"] and _same_run(ahead, behind):
        verdict = "same_algorithm"
    elif low == math.inf:
        verdict = "diverged"
    elif high - low <= rounding + 1e-9 * abs(low):
        verdict = "within_rounding"
    elif len(ours) >= _FEWEST_DIVERGED and np.isinf(theirs).all() and np.isfinite(ours).all():
        verdict = "clear"
    elif not exact and len(ours) < FEWEST_TRIALS:
        verdict = "too_few_instances" if by_instance else "too_few_trials"
    elif not exact and not _separated(statistic, ours, theirs, miss, skewed):
        verdict = "within_instances" if by_instance else "within_noise"
    elif high - low < _resolution(behind) * abs(high):
        verdict = "within_tuning"
    else:
        verdict = "clear"
    return {
        "ratio": high / low if low > rounding else math.nan,
        **paired(ours, theirs),
        "lead": mean_lead(ours, theirs, skewed) if statistic == "mean" else None,
        "verdict": verdict,
    }


def _resolution(row: Row) -> float:
    """Return the share of the score that tuning left open, or 0 if it tuned another metric.

    Finer tuning on other rows is as likely to harm the reported metric as to help it.
    """
    tuning = row["tuning"]
    return number(tuning["resolution"]) if tuning and tuning["metric"] == row["metric"] else 0.0


def _separated(
    statistic: str | float, ahead: Values, behind: Values, miss: float, skewed: bool
) -> bool:
    if statistic == "mean":
        return mean_is_lower(ahead, behind, miss, skewed)
    return quantile_is_lower(
        ahead, behind, 0.5 if statistic == "median" else float(statistic), miss
    )


def _same_run(first: Row, second: Row) -> bool:
    return all(
        first[key] == second[key] for key in ("minibatch_size", "step", "schedule", "output")
    )
