"""The statistics of a metric's final values."""

import math

import numpy as np
from scipy import special

from fedbatch.base.statistics import (
    MISS,
    Quantile,
    Values,
    median,
    quantile,
    standard_error,
    trials_needed,
)
from fedbatch.results.summary import Statistics, Tail


@np.errstate(over="ignore", invalid="ignore")
def describe(
    values: Values, deltas: list[float], instances: int = 1, higher_is_better: bool = False
) -> Statistics:
    """Return the mean with its standard error, the median, and the worst δ quantile for each δ.

    `values` has equally many trials of each instance, one instance after another.
    """
    sign = -1 if higher_is_better else 1
    errors, tails = sign * values, []
    ordered = np.sort(errors)
    for delta in deltas:
        value, low, high = _across_instances(errors, ordered, delta, instances)
        tails.append(
            Tail(
                delta=delta,
                value=sign * value,
                low=-high if higher_is_better else low,
                high=-low if higher_is_better else high,
                trials_needed=trials_needed(delta),
                exact=math.nan,
                estimate=math.nan,
            )
        )
    stderr = standard_error(values, instances)
    return Statistics(mean=values.mean(), stderr=stderr, median=sign * median(ordered), tail=tails)


def _across_instances(values: Values, ordered: Values, delta: float, instances: int) -> Quantile:
    """Return a quantile and its interval, which allows for unlike instances by Woodruff's method."""
    found, n = quantile(ordered, delta), len(values)
    if instances == 1:
        return found
    if math.isnan(found.value):
        return found._replace(low=-math.inf)
    error = standard_error((values >= found.value).astype(float), instances)
    share = special.stdtrit(instances - 1, 1 - MISS / 2) * error
    below, above = math.floor(n * (1 - delta - share)), math.ceil(n * (1 - delta + share))
    low = min(found.low, ordered[below - 1] if below >= 1 else -math.inf)
    return Quantile(found.value, low, max(found.high, ordered[above] if above < n else math.inf))
