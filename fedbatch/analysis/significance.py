"""Tests of whether one strategy's statistic is truly below another's, on paired trials.

Each tests the very statistic that is claimed, and errs at most `miss` of the time when it is equal.
"""

import math
from typing import Any

import numpy as np
from scipy import special

from fedbatch.base.statistics import MISS, Values, binomial_cdf, quantile

_SKEWNESS_ALLOWED_FOR = math.sqrt(8)
"""The skewness of a squared Gaussian, which is the error along one direction."""
_MILD_SKEWNESS = 0.5
_CAP = 10


def capped(theirs: Values, ours: Values) -> Values:
    """Return the rival's errors, capped at ten times the leader's worst finite one.

    One huge or diverged trial would swamp the spread, and the cap can only lower the rival's mean.
    """
    top = ours[np.isfinite(ours)].max(initial=-np.inf)
    reach = abs(top) or theirs[theirs > 0].min(initial=1.0)
    return np.minimum(theirs, top + (_CAP - 1) * reach)


@np.errstate(all="ignore")
def margin(gaps: Values, miss: float, skewed: bool) -> float:
    """Return how far the true mean may lie below that of the gaps, by a t-test that allows for skew."""
    size = np.abs(gaps).max() or 1.0  # squares of the gaps themselves could overflow
    gaps = gaps / size
    n, spread = len(gaps), gaps.std(ddof=1)
    if spread <= 1e-12 * abs(gaps.mean()):
        return 0.0
    skewness = max(
        np.mean(((gaps.mean() - gaps) / spread) ** 3),
        _SKEWNESS_ALLOWED_FOR if skewed else _MILD_SKEWNESS,
    )
    return float(size * critical_value(n, miss, skewness) * spread / math.sqrt(n))


def critical_value(n: Any, miss: float, skewness: Any) -> Any:
    """Return the standard errors by which the mean of n values may lie on the side away from their skew."""
    # Rare bad trials of a method make it look better than it is, and few trials may hold none of
    # them. So the critical value gets Johnson's correction.
    # The last factor widens it below about 30 trials, by what simulation showed to be needed.
    usual = special.stdtrit(n - 1, 1 - miss / 2)
    return usual + skewness * (2 * usual**2 + 1) / (6 * np.sqrt(n)) * (1 + 30 / n**1.5)


def quantile_is_lower(first: Values, second: Values, level: float, miss: float = MISS) -> bool:
    """Return whether `first` has the lower quantile at this level, such as 0.5 for the median.

    Either the two intervals are apart, or at every value that both allow, significantly more pairs
    lie on either side of it with the first below than with the second below.
    """
    ours, theirs = np.sort(first), np.sort(second)
    high, low = quantile(ours, 1 - level, miss).high, quantile(theirs, 1 - level, miss).low
    if high < low:
        return True
    if not math.isfinite(high - low):
        return False
    allowed = np.concatenate([side[(low <= side) & (side <= high)] for side in (ours, theirs)])
    if len(np.unique(allowed)) < len(allowed):  # with ties, equal quantiles need not balance pairs
        return False
    both = np.searchsorted(np.sort(np.maximum(first, second)), allowed, "right")
    wins, losses = (np.searchsorted(side, allowed, "right") - both for side in (ours, theirs))
    return all(
        binomial_cdf(lost, won + lost, 0.5) < miss / 2
        for won, lost in zip(wins.tolist(), losses.tolist(), strict=True)
    )
