"""Whether one strategy is clearly ahead of another on the same trials."""

import math
from typing import Any

from fedbatch.results.numbers import number
from fedbatch.results.statistics import MISS, Values, paired

Row = dict[str, Any]
"""An item of the summary's `results`."""


def score(row: Row) -> float:
    """What strategies are ranked by. Lower is better."""
    return number(row["score"])


def compare(ahead: Row, behind: Row, ahead_values: Values, behind_values: Values) -> dict[str, Any]:
    """`ahead` has the lower score. `verdict` is `clear`, or says why the lead does not count."""
    test = paired(ahead_values, behind_values)
    low, high = score(ahead), score(behind)
    ratio = high / low if low > 0 else math.inf if low == 0 < high else math.nan
    rounding = max(1e-13 * abs(number(ahead["optimum"] or 0)), 1e-26)
    exact = ahead["deterministic"] and behind["deterministic"]
    if ahead["minibatch_size"] and _same_run(ahead, behind):
        verdict = "same_algorithm"
    elif high == math.inf:
        verdict = "clear" if low < math.inf else "diverged"
    elif high - low <= rounding + 1e-9 * abs(low):
        verdict = "within_rounding"
    elif not exact and (test["p"] >= MISS or test["wins"] < test["losses"]):
        verdict = "within_noise"
    elif behind["tuning"] and high - low <= number(behind["tuning"]["resolution"]) * abs(high):
        verdict = "within_tuning"
    else:
        verdict = "clear"
    return {"ratio": ratio, **test, "verdict": verdict}


def _same_run(first: Row, second: Row) -> bool:
    return all(first[key] == second[key] for key in ("minibatch_size", "step", "schedule"))
