"""Each client's gain of one method over another, with intervals that count every source of chance."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from clients.support.arrays import Floats
from fedbatch.analysis.client_scores import ClientScores, mean_where_known
from fedbatch.analysis.significance import critical_value
from fedbatch.results.summary import FEWEST_TRIALS, LEAST_LEAD

_LEAST_SKEWNESS = 0.3
"""What is allowed for where a few rows show less. Simulation showed this much to be needed."""


@dataclass(frozen=True)
class Chance:
    """What a gain's uncertainty depends on, besides the scores.

    Attributes:
        rows: Each client's test rows.
        overlap: Those over its training rows, or None if all instances have the same ones.
        a_mistake: What a classifier's wrong row adds to the sum of its errors, at the least.
        is_log_loss: Whether it adds more, the surer the classifier is.
        by_ratio: Whether to go by the errors' ratio. For a regression's, that is far less skewed than their difference.
    """

    rows: Floats
    overlap: Floats | None
    a_mistake: float = 0.0
    is_log_loss: bool = False
    by_ratio: bool = False


@dataclass(frozen=True)
class Gain:
    """How much lower each client's error is: their difference, or else the log of their ratio.

    Attributes:
        error: The value's standard error.
        count: The number of independent values that this error is as good as.
        least: The gain that a finer choice of a step could make up.
    """

    value: Floats
    error: Floats
    count: Floats
    skewness: Floats
    least: Floats

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, ours: ClientScores, theirs: ClientScores, chance: Chance) -> "Gain":
        """Return our gain over theirs.

        The chance in a client's rows comes from a jackknife over their folds. Over splits that
        overlap, it shrinks only as Nadeau and Bengio have it. The rest of what the instances and the
        trials scatter by is added.
        """
        own, other = mean_where_known(ours.mean), mean_where_known(theirs.mean)
        value, least, log_ratio = other - own, LEAST_LEAD * np.abs(other), np.log(other / own)
        if chance.by_ratio:
            value, least = log_ratio, np.full_like(own, LEAST_LEAD)
            ours, theirs = ours.logarithmic(), theirs.logarithmic()
        # A classifier whose right rows have the loss ℓ would lose about log(1/ℓ) on a wrong one.
        a_row = (
            np.maximum(chance.a_mistake, np.abs(log_ratio) if chance.is_log_loss else 0)
            / chance.rows
        )
        gaps = theirs.mean - ours.mean
        instances = (~np.isnan(gaps)).sum(axis=0)
        by_rows, skewness, folds = map(mean_where_known, _jackknife(ours, theirs))
        by_trials = mean_where_known(ours.variance + theirs.variance)
        between = (
            mean_where_known((gaps - mean_where_known(gaps)) ** 2)
            * instances
            / np.maximum(instances - 1, 1)
        )
        share = 1.0 if chance.overlap is None else np.minimum(1 / instances + chance.overlap, 1)
        rest = np.maximum(between - by_rows, by_trials) / instances
        by_rows = share * (
            by_rows + 2 * a_row**2
        )  # a few rows may hold no mistake, and so show no spread
        variance = by_rows + rest
        # Satterthwaite's degrees of freedom. A verdict needs six trials, which gives the rest five.
        doubt = by_rows**2 / (folds / share - 1) + rest**2 / (
            np.maximum(instances, FEWEST_TRIALS) - 1
        )
        count = np.where(variance > 0, np.minimum(1 + variance**2 / doubt, 1000), 1000)
        return cls(value, np.sqrt(variance), count, skewness, least)

    @np.errstate(all="ignore")
    def end(self, side: int, miss: float) -> Floats:
        """Return the lower end, for the side −1, or the upper end of an interval that misses so often."""
        critical = critical_value(
            self.count, miss, np.maximum(side * self.skewness, _LEAST_SKEWNESS)
        )
        return self.value + side * np.hypot(critical * self.error, self.least)


def ends_for_all(end: Callable[[float], Floats], side: int, miss: float) -> Floats:
    """Return each client's end on one side, at the level that keeps false findings to a share of miss/2.

    This is Benjamini and Hochberg's rule. An end on the far side of 0 is a finding, and the fewer
    there are, the wider the intervals. If none is true, there is any at most miss/2 of the time.
    """
    ends = end(miss)
    clients = findings = max(int(np.isfinite(ends).sum()), 1)
    while (left := max(int((side * ends < 0).sum()), 1)) < findings:
        findings = left
        ends = end(miss * findings / clients)
    return ends


def _jackknife(ours: ClientScores, theirs: ClientScores) -> tuple[Floats, Floats, Floats]:
    """Return the variance of each gap, its skewness from fold to fold, and its number of folds."""
    left = np.moveaxis(theirs.without_fold - ours.without_fold, -1, 0)
    hangs_on_one = (np.isinf(ours.without_fold) | np.isinf(theirs.without_fold)).any(axis=-1)
    folds = (~np.isnan(left)).sum(axis=0)
    folds = np.where((folds > 1) & ~hangs_on_one, folds, np.nan)
    pulls = mean_where_known(left) - left
    spread = mean_where_known(pulls**2)
    skewness = np.where(spread > 0, mean_where_known(pulls**3) / spread**1.5, 0)
    return (folds - 1) * spread, skewness + 0 * folds, folds
