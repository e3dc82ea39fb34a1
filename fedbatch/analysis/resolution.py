"""What a search left open: the share of a strategy's error that a longer one might have taken off."""

import math

import numpy as np

from fedbatch.analysis.measured import Measured
from fedbatch.study.scoring import one_rows_worth
from fedbatch.tuning.heat import Tried
from fedbatch.tuning.race import FEWEST_TRIALS
from fedbatch.tuning.search import Axis

_OF_SEVERAL_KEYS, _OF_OTHER_ROWS = 0.1, 0.05
"""The least that a search leaves open: with several keys, and where the ranking is on other rows.

Below these, two searches for one method were seen to differ, with no sign of it among the finalists.
"""
_COARSE = 0.75
"""The octaves between steps from which a search has not closed in on the best."""


def resolution(cell: Measured, tried: list[Tried]) -> float:
    """Return the largest share that any one doubt leaves open. `tried` has scores as they are reported."""
    search, metric = cell.planned.cell.search, cell.planned.cell.tuned_for
    assert search
    most = max(each.trials for each in tried)
    best = next(each for each in tried if each.values == cell.done.tuned and each.trials == most)
    finalists = [each for each in tried if each.trials == most and each.values != best.values]
    ranges = [axis for axis in search.axes if not axis.grid]
    a_row = one_rows_worth(metric, cell.planned.info.description, cell.start["loss"])
    shares = [
        _OF_SEVERAL_KEYS * (len(ranges) > 1),
        _OF_OTHER_ROWS * (metric != cell.planned.metric),
        a_row and a_row / max(best.score, a_row),
    ]
    if 0 < abs(best.score) < math.inf:
        gains = [best.score - each.score + 2 * best.gap_error(each) for each in finalists]
        shares += [gain / abs(best.score) for gain in gains]
        shares += [_between_finalists(best, finalists, search.axes)] if ranges and finalists else []
        shares += [_between_steps(best, tried, axis) for axis in ranges if axis.name == "step"]
        if most < FEWEST_TRIALS:  # too few to show their own luck, which fresh trials do
            errors = np.array(cell.standing(metric, 0).score)
            shares.append(float(np.nan_to_num((errors - best.score) / abs(errors), nan=1)))
    return min(max(shares), 1.0)


def _rise(best: Tried, other: Tried) -> float:
    """Return how many times the best's error the other has."""
    return 1 + max(other.score - best.score, 0) / abs(best.score)


def _between_finalists(best: Tried, finalists: list[Tried], axes: list[Axis]) -> float:
    """Return what may lie beside the best: half the rise to its nearest two, on a log scale.

    One that diverges says nothing of what lies between, so this is at most a half.
    """

    def distance(each: Tried) -> float:
        return math.hypot(
            *(a.place(each.values[a.name]) - a.place(best.values[a.name]) for a in axes)
        )

    return min(
        1 - max(_rise(best, each) for each in sorted(finalists, key=distance)[:2]) ** -0.5, 0.5
    )


def _between_steps(best: Tried, tried: list[Tried], axis: Axis) -> float:
    """Return what a small budget may have missed, where it left a wide gap beside the best step."""
    place = axis.place(best.values["step"])
    offsets = [(axis.place(each.values["step"]) - place, each) for each in tried]
    sides = [[(abs(gap), each) for gap, each in offsets if sign * gap > 0] for sign in (-1, 1)]
    nearest = [min(side, key=lambda pair: pair[0]) for side in sides if side]
    is_open = len(nearest) < 2 and axis.beyond
    if not (is_open or any(gap > _COARSE for gap, _ in nearest)):
        return 0.0
    rise = max((_rise(best, each) for _, each in nearest), default=math.inf)
    widest = math.inf if is_open else max(gap for gap, _ in nearest)
    return 1.0 if is_open and rise > 1.01 else 1 - 1 / min(rise, 8**widest)
