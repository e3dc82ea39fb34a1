"""What tuning makes of a candidate's trials."""

import numpy as np

from clients.arrays import Floats
from fedbatch.study.cells import Cell
from fedbatch.study.outcomes import Outcome
from fedbatch.tuning.heat import Score

_MOST_BATCHES = 16


@np.errstate(all="ignore")
def scores(cell: Cell, outcomes: list[Outcome]) -> list[Score]:
    """Return each configuration's score, given its outcome on each instance."""
    errors = np.array([outcome.final[cell.metric] for outcome in outcomes])
    errors = np.where(np.isnan(errors), np.inf, errors).swapaxes(0, 1)
    rises = [np.median(o.final["loss"], axis=1) - o.first.start["loss"] for o in outcomes]
    level = (
        cell.statistic if isinstance(cell.statistic, float) else {"median": 0.5}.get(cell.statistic)
    )
    found = []
    for own, rise in zip(errors, np.mean(rises, axis=0), strict=True):
        value, batches = _statistic(own, level).mean(), _batches(own, level)
        if rise > 0 and "gradient" in cell.metric:  # it was flung onto a plateau
            value = np.inf
        elif rise > 0 and cell.metric != "loss" and len(batches) > 1 and np.isfinite(value):
            # Such a model jumps about, and so can look good by luck.
            value += 2 * batches.std(ddof=1) / np.sqrt(len(batches))
        found.append(Score(np.inf if np.isnan(value) else float(value), batches))
    return found


def _statistic(errors: Floats, level: float | None) -> Floats:
    """Return the mean over the last axis, or for a quantile the mean of the trials around it.

    A single trial's place would jump from one candidate to the next.
    """
    if level is None:
        return errors.mean(axis=-1)
    count, reach = errors.shape[-1], min(level, 1 - level) / 2
    first = min(round(count * (level - reach)), count - 1)
    last = max(round(count * (level + reach)), first + 1)
    return np.sort(errors)[..., first:last].mean(axis=-1)


def _batches(errors: Floats, level: float | None) -> Floats:
    """Return the statistic of each instance, or of equal parts of the only one's trials."""
    if len(errors) == 1:
        fewest = 1 if level is None else round(2 / (1 - level))
        count = min(max(errors.size // fewest, 1), _MOST_BATCHES)
        errors = errors[0, : errors.size - errors.size % count].reshape(count, -1)
    return _statistic(errors, level)
