"""Reading the summary's rows: what ranks them, and how a sweep orders them."""

import json
import math
from collections import defaultdict
from typing import Any

from fedbatch.base.numbers import number
from fedbatch.results.summary import Row

FEWEST_TRIALS = 6
"""With fewer, even winning every trial can be chance."""
_BLOWN_UP = 10

DOUBTS = {
    "too_few_trials": f"it takes at least {FEWEST_TRIALS} trials to tell",
    "too_few_instances": f"it takes at least {FEWEST_TRIALS} instances to tell",
    "within_instances": "the instances do not separate them",
    "same_algorithm": "they are one algorithm at one step",
    "diverged": "both diverged",
    "within_rounding": "they agree to rounding error",
    "within_noise": "the paired trials do not separate them",
    "within_tuning": "the gap is within what tuning can resolve",
}


def score(row: Row) -> float:
    """Return what strategies are ranked by. Lower is better."""
    return number(row["score"])


def all_trials(row: Row) -> int:
    """Return the number of trials over all instances."""
    return row["trials"] * row.get("instances", 1)


def has_failed(row: Row) -> bool:
    """Return whether a strategy diverged, or ended far above where it began."""
    if is_better_higher(row, row["metric"]):
        return row["diverged"] == all_trials(row)
    return score(row) == math.inf or 0 < _BLOWN_UP * number(row["start"]) < score(row)


def is_better_higher(row: Row, metric: str) -> bool:
    """Return whether the metric's bad end is the low one.

    The first release stored no direction, and had accuracy alone.
    """
    return metric in row.get("better_higher", ["test_accuracy"])


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def lines_along(rows: list[Row], key: str) -> list[tuple[dict[str, Any], list[Row]]]:
    """Return the rows in groups that hold the other swept keys fixed, each with those keys' values.

    Where the keys only ever change together, all rows are one group.
    """
    groups = defaultdict(list)
    for row in rows:
        if key in row["point"]:
            groups[json.dumps({k: v for k, v in row["point"].items() if k != key})].append(row)
    if all(len({repr(row["point"][key]) for row in group}) == 1 for group in groups.values()):
        return [({}, [row for group in groups.values() for row in group])]
    return [(json.loads(fixed), group) for fixed, group in groups.items()]
