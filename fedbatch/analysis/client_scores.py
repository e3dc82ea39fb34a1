"""A cell's metrics on each client's own test rows."""

from typing import NamedTuple

import numpy as np

from clients.support.arrays import Arrays, Floats
from fedbatch.analysis.measured import MeasuredCell
from fedbatch.engine.outcomes import Outcome
from fedbatch.metrics.metric import Metric, held_out_metrics


class ClientScores(NamedTuple):
    """One metric as an error, for which lower is better. Each array begins with [instances, M].

    Attributes:
        mean: The mean of the trials.
        variance: The variance of that mean, from the trials' scatter.
        without_fold: The mean without each fold of the client's rows, or NaN where it has none there.
    """

    mean: Floats
    variance: Floats
    without_fold: Floats

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, outcomes: list[Outcome], metric: Metric, configuration: int = 0) -> "ClientScores":
        sums = np.array([each.by_client[metric.name][configuration] for each in outcomes])
        left = np.array(
            [each.by_client_without_fold[metric.name][configuration] for each in outcomes]
        )
        trials, total, squares = np.moveaxis(sums, -1, 0)
        scatter = np.maximum(squares - total**2 / trials, 0) / np.maximum(trials - 1, 1)
        return cls(
            metric.error(total / trials), scatter / trials, metric.error(left / trials[..., None])
        )

    @np.errstate(all="ignore")
    def together(self, rows: Floats) -> "ClientScores":
        """Return a mean over rows as one client's that has them all, given their numbers as [instances, M].

        Each fold of each client is one of its folds, and weighs in the jackknife as it did there.
        The trials' chance is taken to move all clients alike.
        """
        shares = rows / rows.sum(axis=1, keepdims=True)
        mean, error = (
            np.where(shares > 0, shares * each, 0).sum(axis=1, keepdims=True)
            for each in (self.mean, np.sqrt(self.variance))
        )
        left = np.where(shares[..., None] > 0, self.without_fold, np.nan)
        folds = (~np.isnan(left)).sum(axis=2)
        count = folds.sum(axis=1, keepdims=True)
        scale = shares * np.sqrt((folds - 1) / folds * count / (count - 1))
        pulls = scale[..., None] * (left - mean_where_known(np.moveaxis(left, 2, 0))[..., None])
        return ClientScores(mean, error**2, mean[..., None] + pulls.reshape(len(rows), 1, -1))

    def logarithmic(self) -> "ClientScores":
        return ClientScores(
            np.log(self.mean), self.variance / self.mean**2, np.log(self.without_fold)
        )


@np.errstate(all="ignore")
def by_client(cell: MeasuredCell) -> Arrays:
    """Return each test metric of each client, over the trials and instances in which it is defined.

    Where each instance leaves a client out, that client's are the instance's.
    """
    if cell.planned.info.problem.left_out is not None:
        metrics = held_out_metrics(cell.planned.cell.spec.metrics, cell.planned.info.description)
        names = [metric.name for metric in metrics if metric.rows == "test"]
        return {name: cell.final[name].reshape(cell.instances, -1).mean(axis=1) for name in names}
    found = {}
    for name in cell.done.outcome.by_client:
        sums = np.array([outcome.by_client[name][0] for outcome in cell.done.outcomes])
        found[name] = mean_where_known(sums[..., 1] / sums[..., 0])
    return found


@np.errstate(all="ignore")
def mean_where_known(values: Floats) -> Floats:
    """Return the mean over the first axis without the NaNs, or NaN if there are no others."""
    known = ~np.isnan(values)
    return np.where(known, values, 0).sum(axis=0) / known.sum(axis=0)
