"""A cell's trials over all its instances, with the metrics that the server cannot work out."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from clients.arrays import Arrays
from fedbatch.base.statistics import Values, median
from fedbatch.study.metrics import NEGATED, SHORTFALL
from fedbatch.study.planned import PlannedCell
from fedbatch.study.problem_info import ProblemInfo
from fedbatch.study.stages import CellOutcome
from strategies.costs import Costs

_EXCESS = {"loss": "suboptimality", "test_loss": "excess_risk"}


@dataclass(frozen=True)
class Measured:
    planned: PlannedCell
    """Has the values that tuning chose."""
    done: CellOutcome

    @classmethod
    def of(cls, planned: PlannedCell, done: CellOutcome) -> "Measured":
        return cls(planned.with_specs(lambda spec: spec.with_values(done.tuned)), done)

    @property
    def instances(self) -> int:
        return len(self.done.outcomes)

    @cached_property
    def metric(self) -> str:
        """Is what the verdict ranks by, as an excess over the optimum where that is known."""
        recorded = self.planned.metric
        known = all(
            _EXCESS.get(recorded) in self.derived({recorded: 0.0}, info)
            for info in self.planned.infos
        )
        return _EXCESS[recorded] if known else recorded

    @cached_property
    def final(self) -> Arrays:
        """Has each metric of every trial, instance after instance."""
        return {
            name: rows[0]
            for name, rows in self._pooled([o.final for o in self.done.outcomes]).items()
        }

    @cached_property
    def curves(self) -> Arrays:
        return self._pooled([outcome.curves for outcome in self.done.outcomes])

    @cached_property
    def start(self) -> dict[str, float]:
        starts = [
            {name: np.full((1, 1), v) for name, v in o.first.start.items()}
            for o in self.done.outcomes
        ]
        return {name: float(values.mean()) for name, values in self._pooled(starts).items()}

    @cached_property
    def better_higher(self) -> set[str]:
        recorded = self.done.outcome.final
        return set(self.final) - set(recorded) - set(_EXCESS.values())

    @property
    def costs(self) -> Costs:
        """Are those of the mean trial."""
        total = sum((outcome.totals.costs for outcome in self.done.outcomes), Costs())
        return total.map(lambda cost: cost / len(self.final["loss"]))

    @property
    def curve_costs(self) -> Costs:
        total = sum((outcome.totals.curve_costs for outcome in self.done.outcomes), Costs())
        return total.map(lambda cost: cost / self.curves["loss"].shape[1])

    @np.errstate(over="ignore", invalid="ignore")
    def by_instance(self) -> Values:
        """Return each instance's statistic of the metric that ranks."""
        values, statistic = (
            self.final[self.metric].reshape(self.instances, -1),
            self.planned.scenario.tune.statistic,
        )
        if statistic == "median":
            return median(np.sort(values, axis=1))
        if statistic == "mean":
            return values.mean(axis=1)
        return np.quantile(values, float(statistic), axis=1, method="inverted_cdf")

    def derived(self, metrics: dict[str, Any], info: ProblemInfo) -> dict[str, Any]:
        return derived(metrics, info, self.planned.metric)

    def _pooled(self, recorded: list[Arrays]) -> Arrays:
        each = [
            self.derived(own, info) for own, info in zip(recorded, self.planned.infos, strict=True)
        ]
        shared = [name for name in each[0] if all(name in own for own in each)]
        return (
            each[0]
            if len(each) == 1
            else {name: np.hstack([own[name] for own in each]) for name in shared}
        )


def derived(metrics: Mapping[str, Any], info: ProblemInfo, ranking: str = "") -> dict[str, Any]:
    """Return recorded metrics with their excesses, and with those that are better higher.

    A shortfall is left out, unless it is the `ranking` metric.
    """
    reference, found = info.reference, dict(metrics)
    if reference.optimum is not None and "loss" in metrics:
        found = {"suboptimality": np.maximum(metrics["loss"] - reference.optimum, 0), **found}
    if reference.risk is not None and "test_loss" in metrics:
        found["excess_risk"] = np.maximum(metrics["test_loss"] - reference.risk, 0)
    for name, values in metrics.items():  # a diverged model is right about nothing
        if name in ("test_error", "validation_error"):
            found[name.replace("error", "accuracy")] = np.maximum(1 - values, 0)
        elif name.endswith((SHORTFALL, NEGATED)):
            found[name.rpartition("_")[0]] = (
                -values if name.endswith(NEGATED) else np.maximum(1 - values, 0)
            )
            if name != ranking:
                del found[name]
    return found
