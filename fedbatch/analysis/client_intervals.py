"""Each client's gain of one method over another, with an interval that counts every source of chance."""

from dataclasses import dataclass

import numpy as np

from clients.support.arrays import Floats
from fedbatch.analysis.client_scores import ClientScores, mean_where_known
from fedbatch.analysis.significance import critical_value
from fedbatch.results.summary import FEWEST_TRIALS, LEAST_LEAD


@dataclass(frozen=True)
class Chance:
    """What the intervals need to know besides the scores.

    Attributes:
        miss: The chance with which one client's interval may miss.
        overlap: Each client's test rows over its training rows, or None if all instances share them.
        one_row: What one more test row could change each client's error by, for a classifier.
    """

    miss: float
    overlap: Floats | None
    one_row: Floats


@np.errstate(all="ignore")
def gain_intervals(ours: ClientScores, theirs: ClientScores, chance: Chance) -> Floats:
    """Return how much lower our error is, and the two ends of its interval, as [3, M].

    The chance in a client's rows comes from a jackknife over their folds. What the instances
    scatter by beyond that is added, and both shrink as Nadeau and Bengio have it for splits that overlap.
    """
    gaps = theirs.mean - ours.mean
    gain, instances = mean_where_known(gaps), (~np.isnan(gaps)).sum(axis=0)
    hangs_on_a_fold = (np.isinf(ours.without_fold) | np.isinf(theirs.without_fold)).any(axis=-1)
    by_rows, skewness, folds = map(
        mean_where_known,
        _jackknife(
            np.where(hangs_on_a_fold, np.nan, gaps), theirs.without_fold - ours.without_fold
        ),
    )
    by_rows = by_rows + 2 * chance.one_row**2  # a few rows that all agree show no spread
    by_trials = mean_where_known(ours.variance + theirs.variance)
    between = mean_where_known((gaps - gain) ** 2) * instances / np.maximum(instances - 1, 1)
    beyond = np.maximum(between - by_rows - by_trials, 0)
    share = 1.0 if chance.overlap is None else np.minimum(1 / instances + chance.overlap, 1)
    parts = by_rows * share, beyond * (1 / instances if chance.overlap is None else share)
    variance = sum(parts) + by_trials / instances
    # Satterthwaite's degrees of freedom. A verdict needs six trials, which gives the last part its five.
    doubt = parts[0] ** 2 / (folds / share - 1) + parts[1] ** 2 / np.maximum(instances - 1, 1)
    doubt += (by_trials / instances) ** 2 / (FEWEST_TRIALS - 1)
    count = np.where(variance > 0, np.minimum(1 + variance**2 / doubt, 1000), 1000)
    least = LEAST_LEAD * np.abs(mean_where_known(theirs.mean))  # no choice of a step is finer
    below, above = (
        np.hypot(critical_value(count, chance.miss, side * skewness) * np.sqrt(variance), least)
        for side in (-1, 1)
    )
    return np.array([gain, gain - below, gain + above])


def _jackknife(whole: Floats, without_fold: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the variance of each value, its skewness from fold to fold, and its number of folds."""
    left = np.moveaxis(without_fold, -1, 0)
    folds = (~np.isnan(left)).sum(axis=0)
    folds = np.where((folds > 1) & ~np.isnan(whole), folds, np.nan)
    pulls = mean_where_known(left) - left
    spread = mean_where_known(pulls**2)
    skewness = np.where(spread > 0, mean_where_known(pulls**3) / spread**1.5, 0)
    return (folds - 1) * spread, skewness + 0 * folds, folds
