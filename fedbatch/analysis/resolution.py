"""A search's resolution: the share of a strategy's error that a longer one might have taken off."""

import math

import numpy as np

from fedbatch.analysis.measured import MeasuredCell
from fedbatch.experiment.search_space import Axis
from fedbatch.tuning.heat import Tried
from fedbatch.tuning.scoring import one_rows_worth

_WITH_SEVERAL_KEYS, _ON_OTHER_ROWS = 0.1, 0.05
"""The least resolution with several keys, and where the ranking is on other rows than tuning.

Below these, two searches for one method were seen to differ, with no sign of it among the finalists.
"""
_SETTINGS_FOR_HALF = 40
"""The number of settings of several keys that was seen to miss ridges that halve the error."""
_BEST_TRIALS = 0.05
"""The quantile of the final trials that shows how well a candidate can do by chance."""
_WITH_TUNED_TURNS = 0.2
"""What a search of H or of a deadline may miss, since it has few values and each wants another step."""
_COARSE = 0.75
"""The gap beside the best step, in octaves, above which a search has not closed in on it."""


def resolution(cell: MeasuredCell, rivals: list[MeasuredCell]) -> float:
    """Return the largest of several estimates. The rivals share the cell's point of the sweep."""
    search, metric, tried = cell.planned.cell.search, cell.planned.cell.tuned_for, cell.tried
    assert search
    best, ranges = _chosen(cell), _ranges(cell)
    finalists = [
        each for each in tried if each.trials == best.trials and each.values != best.values
    ]
    a_row = one_rows_worth(metric, cell.planned.info.description, cell.start["loss"])
    shares = [
        _ON_OTHER_ROWS * (metric != cell.planned.metric),
        a_row and a_row / max(best.score, a_row),
    ]
    shares += [
        _WITH_TUNED_TURNS for axis in ranges if axis.name == cell.planned.method.tuned_turn_key
    ]
    if len(ranges) > 1:
        shares += [_WITH_SEVERAL_KEYS, _from_few_settings(cell), _from_rivals(rivals)]
    if 0 < abs(best.score) < math.inf:
        gains = [best.score - each.score + 2 * best.gap_error(each) for each in finalists]
        shares += [gain / abs(best.score) for gain in gains]
        shares += [_between_finalists(best, finalists, search.axes)] if ranges and finalists else []
        shares += [_between_steps(best, tried, axis) for axis in ranges if axis.name == "step"]
        shares += [_from_noise(cell, best)]
    return min(max(shares), 1.0)


def _from_rivals(rivals: list[MeasuredCell]) -> float:
    """Return what a search of several ranges may have missed, going by what its rivals found.

    Held-out rows can favour a narrow region that trains badly, as where momentum overshoots. One
    search hits it and its equal does not, and nothing among the latter's own candidates shows that.
    """
    return 1 - (1 - _WITH_SEVERAL_KEYS) * (1 - max(map(_held_out_gain, rivals), default=0.0))


def _from_few_settings(cell: MeasuredCell) -> float:
    """Return the resolution of the keys other than the step, which falls as more settings are tried."""
    settings = len(cell.tried) - len(_step_only(cell))
    return _SETTINGS_FOR_HALF / (_SETTINGS_FOR_HALF + settings)


def _held_out_gain(cell: MeasuredCell) -> float:
    """Return the share of its error that the other keys than the step took off without training better."""
    if len(_ranges(cell)) < 2:
        return 0.0
    best_trained = min(cell.tried, key=lambda each: each.training_loss)
    without = min(each.score for each in (best_trained, *_step_only(cell)))
    gain = without - _chosen(cell).score
    return min(gain / abs(without), 1.0) if without and 0 < gain < math.inf else 0.0


def _step_only(cell: MeasuredCell) -> list[Tried]:
    """Return the candidates that left every key but the step at its plain value."""
    search = cell.planned.cell.search
    assert search
    plain = {axis.name: axis.plain for axis in search.axes[1:]}
    return [each for each in cell.tried if each.values | plain == each.values]


def _ranges(cell: MeasuredCell) -> list[Axis]:
    search = cell.planned.cell.search
    return [axis for axis in search.axes if not axis.grid] if search else []


def _chosen(cell: MeasuredCell) -> Tried:
    own = (each for each in cell.tried if each.values == cell.done.tuned)
    return max(own, key=lambda each: each.trials)


@np.errstate(all="ignore")
def _from_noise(cell: MeasuredCell, best: Tried) -> float:
    """Return what noise may have hidden from tuning's trials, whose standard errors are rough.

    The final trials show how well a candidate can do by chance, and one that is truly that good may
    have lost to this one. The estimate shrinks with more trials, as two standard errors do.
    """
    fresh = cell.trial_errors(cell.planned.cell.tuned_for)
    lucky = np.quantile(fresh.errors, _BEST_TRIALS, axis=1, method="lower").mean()
    gain = fresh.score - min(best.score, lucky)
    share = np.nan_to_num(np.divide(gain, abs(fresh.score)), nan=1)  # the score may be exactly 0
    return float(share) * min(2 / math.sqrt(best.trials), 1)


def _error_ratio(best: Tried, other: Tried) -> float:
    """Return the other's error over the best's, which is at least 1."""
    return 1 + max(other.score - best.score, 0) / abs(best.score)


def _between_finalists(best: Tried, finalists: list[Tried], axes: list[Axis]) -> float:
    """Return what may lie beside the best: half the gap to its nearest two, on a log scale.

    One that diverges says nothing of what lies between, so this is at most a half.
    """

    def distance(each: Tried) -> float:
        return math.hypot(
            *(a.place(each.values[a.name]) - a.place(best.values[a.name]) for a in axes)
        )

    return min(
        1 - max(_error_ratio(best, each) for each in sorted(finalists, key=distance)[:2]) ** -0.5,
        0.5,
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
    rise = max((_error_ratio(best, each) for _, each in nearest), default=math.inf)
    widest = math.inf if is_open else max(gap for gap, _ in nearest)
    return 1.0 if is_open and rise > 1.01 else 1 - max(1 / rise, 8**-widest)
