"""A strategy's trials on one metric, with every source of chance that a comparison must count."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from fedbatch.base.statistics import Values, statistic_of


@dataclass(frozen=True)
class TrialErrors:
    """A metric's values as errors, for which lower is better.

    Attributes:
        errors: Each trial's error, as [instances, trials]. It is +∞ where a trial diverged or blew up.
        statistic: The statistic that ranks: "mean", "median" or a quantile's level.
        without_fold: The errors with each fold of the held-out rows left out, as [folds, trials] for
            each instance. It is empty where instances draw those rows anew.
        overlap: The held-out rows over the training rows, where instances split one data set.
        rounding: The error below which floating point tells nothing apart.
        resolution: The share of the error that a longer search might have taken off.
        deterministic: Whether all the trials of an instance are the same run.
        tuned_on_these_rows: Whether tuning selected on the rows that measured it.
        run: The settings that identify its run, if it is minibatch SGD.
    """

    errors: Values
    statistic: float | str = "mean"
    without_fold: list[Values] = field(default_factory=list)
    overlap: float = 0.0
    rounding: float = 0.0
    resolution: float = 0.0
    deterministic: bool = False
    tuned_on_these_rows: bool = False
    run: tuple[Any, ...] | None = None

    @property
    def by_instance(self) -> bool:
        return len(self.errors) > 1

    @property
    def is_exact(self) -> bool:
        """Whether there is no chance in its trials or its instances."""
        return self.deterministic and not self.by_instance

    @property
    def is_skewed(self) -> bool:
        """Whether its units are skewed like squares. A mean over trials and held-out rows is not."""
        return not (self.by_instance and (self.overlap or self.without_fold))

    @cached_property
    def units(self) -> Values:
        """The values that are compared in pairs: the trials of one instance, or else each instance's statistic."""
        return statistic_of(self.errors, self.statistic) if self.by_instance else self.errors[0]

    @property
    def unit_statistic(self) -> float | str:
        return "mean" if self.by_instance else self.statistic

    @cached_property
    def score(self) -> float:
        return float(statistic_of(self.units, self.unit_statistic))
