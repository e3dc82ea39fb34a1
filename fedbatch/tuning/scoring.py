"""A candidate's score, from its trials."""

import math

import numpy as np

from clients.protocol.replies import Description
from clients.support.arrays import Floats
from fedbatch.base.statistics import level_of
from fedbatch.engine.outcomes import Outcome
from fedbatch.experiment.cells import Cell
from fedbatch.experiment.search_space import Configuration
from fedbatch.metrics.metric import LOSS, Metric
from fedbatch.tuning.heat import Tried

_MOST_BATCHES = 16
_OVERCONFIDENCE_PENALTY = 1e-3
_PENALTY_FOR_A_RISE = 4
"""The standard errors that are added to a score which comes with a rise in the training loss."""


@np.errstate(all="ignore")
def scored(
    cell: Cell, described: Description, candidates: list[Configuration], outcomes: list[Outcome]
) -> list[Tried]:
    """Return how each candidate did, given their job's outcome on each instance."""
    metric = cell.tuned_for
    for outcome in outcomes:
        outcome.require_defined(metric)
    errors = np.array([outcome.errors(metric) for outcome in outcomes]).swapaxes(0, 1)
    losses = np.array([outcome.errors(LOSS) for outcome in outcomes]).swapaxes(0, 1)
    start = float(np.mean([outcome.first.start["loss"] for outcome in outcomes]))
    floor = one_rows_worth(metric, described, start) if metric.kind == "loss" else 0.0
    level = level_of(cell.statistic)
    found = []
    for values, own, loss in zip(candidates, errors, losses, strict=True):
        rise = np.median(loss, axis=1).mean() - start
        value, batches = _statistic(own, level).mean(), _batches(own, level)
        if rise > 0 and metric != LOSS and np.isfinite(value):
            # Such a model jumps about, so it can look good by luck. A plateau has no gradient either.
            is_out = metric.is_gradient_norm or len(batches) == 1
            value += (
                np.inf
                if is_out
                else _PENALTY_FOR_A_RISE * batches.std(ddof=1) / np.sqrt(len(batches))
            )
        if 0 <= value < floor:  # more confidence in rows that are all right does not generalize
            # Its most confident trial counts, or a step so large that it jumps about would look modest.
            value = floor * (1 + _OVERCONFIDENCE_PENALTY * (1 - own.min() / floor))
        training_loss = float(_statistic(loss, level).mean())
        found.append(Tried(values, float(value), own.size, batches, training_loss))
    return found


def one_rows_worth(metric: Metric, described: Description, first_loss: float) -> float:
    """Return what one more held-out row of a classifier could change its error by, or else 0."""
    if not (described.classes and metric.rows in described.held_out):
        return 0.0
    guess = min(math.log(described.classes), abs(first_loss)) if metric.kind == "loss" else 0.0
    return (1.0 if metric.measure.is_share else guess) / described.held_out[metric.rows].sum()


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
