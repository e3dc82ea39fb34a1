"""Whether one strategy is clearly ahead of another on the same trials."""

import math
from typing import Any

import numpy as np

from fedbatch.analysis.significance import mean_is_lower, quantile_is_lower
from fedbatch.base.numbers import number
from fedbatch.base.statistics import Values, paired
from fedbatch.results.ranking import FEWEST_TRIALS, score
from fedbatch.results.summary import Row

_FEWEST_DIVERGED = 3
"""Of two equal methods, one diverges in this many trials and the other in none 1 time in 32."""


def compare(ahead: Row, behind: Row, ahead_values: Values, behind_values: Values) -> dict[str, Any]:
    """`ahead` has the lower score. `verdict` is `clear`, or says why the lead does not count."""
    test = paired(ahead_values, behind_values)
    low, high = score(ahead), score(behind)
    rounding = max(1e-13 * abs(number(ahead["optimum"] or 0)), 1e-26)
    exact = ahead["deterministic"] and behind["deterministic"]
    if ahead["minibatch_size"] and _same_run(ahead, behind):
        verdict = "same_algorithm"
    elif low == math.inf:
        verdict = "diverged"
    elif high - low <= rounding + 1e-9 * abs(low):
        verdict = "within_rounding"
    elif (
        len(ahead_values) >= _FEWEST_DIVERGED
        and np.isinf(behind_values).all()
        and np.isfinite(ahead_values).all()
    ):
        verdict = "clear"
    elif not exact and len(ahead_values) < FEWEST_TRIALS:
        verdict = "too_few_trials"
    elif not exact and not _separated(ahead["statistic"], ahead_values, behind_values):
        verdict = "within_noise"
    elif behind["tuning"] and high - low < number(behind["tuning"]["resolution"]) * abs(high):
        verdict = "within_tuning"
    else:
        verdict = "clear"
    return {"ratio": high / low if low > rounding else math.nan, **test, "verdict": verdict}


def _separated(statistic: str | float, ahead: Values, behind: Values) -> bool:
    if statistic == "mean":
        return mean_is_lower(ahead, behind)
    return quantile_is_lower(ahead, behind, 0.5 if statistic == "median" else float(statistic))


def _same_run(first: Row, second: Row) -> bool:
    return all(
        first[key] == second[key] for key in ("minibatch_size", "step", "schedule", "output")
    )
