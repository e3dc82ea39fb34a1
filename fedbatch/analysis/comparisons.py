"""Whether one strategy is clearly ahead of another, on the same trials, instances and rows."""

import math
from typing import Any

import numpy as np

from fedbatch.analysis.significance import capped, margin, quantile_is_lower
from fedbatch.analysis.trial_errors import TrialErrors
from fedbatch.base.statistics import Values, binomial_cdf, level_of, quantile, statistic_of
from fedbatch.results.summary import FEWEST_TRIALS, LEAST_LEAD, Comparison, Interval

_FEWEST_DIVERGED = 3
"""The trials in all of which a rival must diverge to lose. Equal methods do so 1 time in 32."""
_COUNTS_ADVISED = (12, 20, 30, 50, 100, 200, 500, 1000, 2000, 5000)


@np.errstate(all="ignore")
def compare(
    ahead: TrialErrors, behind: TrialErrors, miss: float, cells: tuple[int, int] = (0, 1)
) -> Comparison:
    """Return the comparison of two strategies. It is wrongly clear at most `miss` of the time."""
    pair = _Pair(ahead, behind, miss)
    verdict = pair.verdict()
    is_open = verdict in ("too_few_trials", "too_few_instances", "within_noise", "within_instances")
    gaps = np.where(pair.ours == pair.theirs, 0.0, pair.theirs - pair.ours)  # two infinities tie
    wins, losses = int((gaps > 0).sum()), int((gaps < 0).sum())
    return Comparison(
        cells=cells,
        ratio=behind.score / ahead.score if ahead.score > ahead.rounding else math.nan,
        difference=Interval(**quantile(np.sort(gaps), 0.5)._asdict()),
        wins=wins,
        losses=losses,
        p=min(1.0, 2 * binomial_cdf(min(wins, losses), wins + losses, 0.5)),
        lead=pair.interval() if ahead.unit_statistic == "mean" else None,
        verdict=verdict,
        needed=pair.needed() if is_open else None,
    )


class _Pair:
    """Two strategies' errors. A unit is a trial, or an instance where there are several."""

    def __init__(self, ahead: TrialErrors, behind: TrialErrors, miss: float) -> None:
        self.ahead, self.behind, self.miss = ahead, behind, miss
        self.ours, self.theirs = ahead.units, behind.units
        self.lead, self.exact = behind.score - ahead.score, ahead.is_exact and behind.is_exact
        self.too_few = not self.exact and len(self.ours) < FEWEST_TRIALS
        self.by_rows = self._margin_of_rows()

    def verdict(self) -> str:
        ahead, behind, unit = self.ahead, self.behind, "instances" if self.ahead.by_instance else ""
        all_diverged = np.isinf(self.theirs).all() and np.isfinite(self.ours).all()
        if ahead.run and ahead.run == behind.run:
            return "same_algorithm"
        if ahead.score == math.inf:
            return "diverged"
        if abs(self.lead) <= ahead.rounding + 1e-9 * abs(ahead.score):
            return "within_rounding"
        if all_diverged and (self.exact or len(self.ours) >= _FEWEST_DIVERGED):
            return "clear"
        if ahead.tuned_on_these_rows:
            return "tuned_on_these_rows"
        if self.too_few:
            return f"too_few_{unit or 'trials'}"
        if self.by_rows and not self.lead > self.by_rows:
            return "within_rows"
        if not self._is_separated(self.ours, self.theirs):
            return f"within_{unit or 'noise'}"
        return "clear" if self._is_large() else "within_tuning"

    def interval(self) -> Interval:
        """Return the mean lead, with its interval unless there are too few units for one."""
        gaps = self.theirs - self.ours
        mean = float(gaps.mean())
        if self.too_few or not math.isfinite(mean):
            return Interval(value=mean, low=math.nan, high=math.nan)
        below, above = (
            math.hypot(self._margin_of_units(side * gaps), self._margin_of_rows(side))
            for side in (1, -1)
        )
        return Interval(value=mean, low=mean - below, high=mean + above)

    def needed(self) -> int | None:
        """Return twice the trials or instances that would separate the two, at the present spread."""
        seen = len(self.ours)
        if seen == 1:  # it shows no spread
            return FEWEST_TRIALS
        for count in (count for count in _COUNTS_ADVISED if count > seen and self._is_large()):
            repeats = math.ceil(count / 2 / seen)
            if self._is_separated(np.tile(self.ours, repeats), np.tile(self.theirs, repeats)):
                return count
        return None

    def _is_large(self) -> bool:
        """Return whether the lead is more than better tuning of the other could make up."""
        least = max(LEAST_LEAD, self.behind.resolution) * abs(self.behind.score)
        return self.lead >= least

    def _is_separated(self, ours: Values, theirs: Values) -> bool:
        if self.exact:
            return self.lead > self.by_rows
        if (level := level_of(self.ahead.unit_statistic)) is not None:
            return quantile_is_lower(ours + self.by_rows, theirs, level, self.miss)
        gaps = capped(theirs, ours) - ours
        return bool(gaps.mean() > math.hypot(self._margin_of_units(gaps), self.by_rows))

    def _margin_of_units(self, gaps: Values) -> float:
        """Return the margin for the chance in trials or instances.

        Splits of one data set share rows, so they scatter too little. Nadeau and Bengio, "Inference
        for the Generalization Error", give the factor that makes up for it.
        """
        if self.exact:
            return 0.0
        shared_rows = math.sqrt(1 + len(gaps) * self.ahead.overlap)
        return shared_rows * margin(gaps, self.miss, self.ahead.is_skewed)

    def _margin_of_rows(self, side: int = 1) -> float:
        """Return the margin for the chance in which rows were held out, by the jackknife.

        Instances that share their held-out rows don't average that chance away.
        """
        ahead, behind, margins = self.ahead, self.behind, []
        for instance, ours in enumerate(ahead.without_fold):
            theirs, folds = behind.without_fold[instance], len(ours)
            whole = self._lead_of(ahead.errors[instance], behind.errors[instance])
            each_folds = side * (folds * whole - (folds - 1) * self._lead_of(ours, theirs))
            known = folds > 1 and np.isfinite(each_folds).all()
            margins.append(margin(each_folds, self.miss, skewed=False) if known else math.inf)
        return math.hypot(*margins) / math.sqrt(len(margins)) if margins else 0.0

    def _lead_of(self, ours: Values, theirs: Values) -> Any:
        statistic = self.ahead.statistic
        return statistic_of(capped(theirs, ours), statistic) - statistic_of(ours, statistic)
