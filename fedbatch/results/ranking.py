"""Reading the summary's rows: what ranks them, and how a sweep orders them."""

import json
import math
from collections import defaultdict
from typing import Any

from fedbatch.base.numbers import number
from fedbatch.base.statistics import level_of
from fedbatch.results.summary import Row

FEWEST_TRIALS = 6
"""With fewer, even winning every trial can be chance."""
LEAST_LEAD = 0.02
"""The share of the error that a lead must reach, since no choice of a step is finer."""
_BLOWN_UP = 10

DOUBTS = {
    "too_few_trials": f"it takes at least {FEWEST_TRIALS} trials to tell",
    "too_few_instances": f"it takes at least {FEWEST_TRIALS} instances to tell",
    "within_instances": "the instances do not separate them",
    "same_algorithm": "they are one algorithm at one step",
    "diverged": "both diverged or blew up",
    "within_rounding": "they agree to rounding error",
    "within_noise": "the paired trials do not separate them",
    "within_rows": "the held-out rows do not separate them",
    "tuned_on_these_rows": "tuning selected on the only held-out rows, so give data.test too",
    "within_tuning": "the gap is within what tuning can resolve",
}


def score(row: Row) -> float:
    """Return what strategies are ranked by, in the metric's own terms."""
    return number(row["score"])


def rank(row: Row) -> tuple[bool, float]:
    """Return a key that sorts the best row first, and those that failed last."""
    return has_failed(row), -score(row) if is_better_higher(row, row["metric"]) else score(row)


def all_trials(row: Row) -> int:
    """Return the number of trials over all instances."""
    return row["trials"] * row.get("instances", 1)


def has_failed(row: Row) -> bool:
    """Return whether a strategy diverged, or ended far above where it began."""
    level = level_of(row["statistic"])
    if row["diverged"] + row.get("blew_up", 0) > (
        0 if level is None else (1 - level) * all_trials(row)
    ):
        return True
    blew_up = 0 < _BLOWN_UP * number(row["start"]) < score(row)
    return math.isinf(score(row)) or (blew_up and not is_better_higher(row, row["metric"]))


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
