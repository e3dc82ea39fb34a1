"""Whether one strategy is clearly ahead of another on the same trials."""

import math
from typing import Any

from fedbatch.results.numbers import number
from fedbatch.results.significance import mean_is_lower, quantile_is_lower
from fedbatch.results.statistics import Values, paired

Row = dict[str, Any]
"""An item of the summary's `results`."""

_FEWEST_TRIALS = 6
"""With fewer, even winning every trial can be chance."""
_BLOWN_UP = 10

DOUBTS = {
    "too_few_trials": f"it takes at least {_FEWEST_TRIALS} trials to tell",
    "same_algorithm": "they are one algorithm at one step",
    "diverged": "both diverged",
    "within_rounding": "they agree to rounding error",
    "within_noise": "the paired trials do not separate them",
    "within_tuning": "the gap is within what tuning can resolve",
}


def score(row: Row) -> float:
    """What strategies are ranked by. Lower is better."""
    return number(row["score"])


def has_failed(row: Row) -> bool:
    """Return whether a strategy diverged, or ended far above where it began."""
    return score(row) == math.inf or 0 < _BLOWN_UP * number(row["start"]) < score(row)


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
    elif not exact and len(ahead_values) < _FEWEST_TRIALS:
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
