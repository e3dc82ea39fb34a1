"""What tuning makes of a candidate's trials."""

import numpy as np

from clients.arrays import Floats
from fedbatch.base.statistics import level_of
from fedbatch.metrics.metric import LOSS
from fedbatch.study.cells import Cell
from fedbatch.study.outcomes import Outcome
from fedbatch.tuning.heat import Score

_MOST_BATCHES = 16
_DOUBTED = 4
"""The standard errors that are added to a score which comes with a rise in the training loss."""


@np.errstate(all="ignore")
def scores(cell: Cell, outcomes: list[Outcome]) -> list[Score]:
    """Return each configuration's score, given its outcome on each instance."""
    metric = cell.tuned_for
    for outcome in outcomes:
        outcome.require_defined(metric)
    errors = np.array([outcome.errors(metric) for outcome in outcomes]).swapaxes(0, 1)
    losses = np.array([outcome.errors(LOSS) for outcome in outcomes]).swapaxes(0, 1)
    start = np.mean([outcome.first.start["loss"] for outcome in outcomes])
    level = level_of(cell.statistic)
    found = []
    for own, loss in zip(errors, losses, strict=True):
        rise = np.median(loss, axis=1).mean() - start
        value, batches = _statistic(own, level).mean(), _batches(own, level)
        if rise > 0 and metric.is_gradient_norm:  # it was flung onto a plateau
            value = np.inf
        elif rise > 0 and metric != LOSS and len(batches) > 1 and np.isfinite(value):
            # Such a model jumps about, and so can look good by luck.
            value += _DOUBTED * batches.std(ddof=1) / np.sqrt(len(batches))
        found.append(Score(float(value), batches, float(_statistic(loss, level).mean())))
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
