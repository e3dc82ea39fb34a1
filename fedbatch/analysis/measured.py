"""A cell's trials over all its instances, with the metrics that the server cannot work out."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from clients.cohorts.cohort import Cohort
from clients.support.arrays import Arrays
from fedbatch.analysis.trial_errors import TrialErrors
from fedbatch.base.statistics import Values, statistic_of
from fedbatch.engine.jobs import curve_rounds
from fedbatch.experiment.planned import PlannedCell
from fedbatch.metrics.metric import EXCESS_OF, LOSS, Metric, held_out_metrics
from fedbatch.scenario.problem import Problem
from fedbatch.tuning.heat import Tried
from fedbatch.tuning.stages import CellOutcome
from strategies.federation.costs import Costs

LEAST_ERROR = 1e-26
"""The error of a model that is exact up to rounding. Errors are squares."""


@dataclass(frozen=True)
class MeasuredCell:
    """A cell that has been run. Its plan has the values that tuning chose."""

    planned: PlannedCell
    done: CellOutcome
    cohort_of: Callable[[Problem], Cohort]

    def cohort(self, instance: int) -> Cohort:
        return self.cohort_of(self.planned.cell.specs[instance].problem)

    @property
    def curve_rounds(self) -> list[int]:
        return curve_rounds(self.planned.cell.spec.K, self.planned.cell.curve_points)

    @property
    def instances(self) -> int:
        return len(self.done.outcomes)

    @cached_property
    def metric(self) -> Metric:
        """The metric that the verdict ranks by."""
        return self.reported(self.planned.metric)

    def reported(self, recorded: Metric) -> Metric:
        """Return the metric as an excess over its least value, where that is known."""
        known = all(self.planned.least(recorded, i) is not None for i in range(self.instances))
        return EXCESS_OF[recorded] if known else recorded

    def offsets(self, recorded: Metric) -> list[float]:
        """Return what `reported` takes off the metric in each instance."""
        is_excess = self.reported(recorded) != recorded
        return [is_excess * (info.least(recorded) or 0.0) for info in self.planned.infos]

    @property
    def rounding(self) -> float:
        """The excess below which floating point tells nothing apart."""
        return max(1e-14 * abs(self.planned.info.reference.optimum or 0), LEAST_ERROR)

    @cached_property
    def final(self) -> Arrays:
        """Each metric of every trial, instance after instance."""
        pooled = self._pooled([outcome.final for outcome in self.done.outcomes])
        return {name: rows[0] for name, rows in pooled.items()}

    @cached_property
    def curves(self) -> Arrays:
        return self._pooled([outcome.curves for outcome in self.done.outcomes])

    @cached_property
    def start(self) -> dict[str, float]:
        """Each metric of the first model, as a mean over instances."""
        pooled = self._pooled([outcome.first.start for outcome in self.done.outcomes])
        return {name: float(np.mean(values)) for name, values in pooled.items()}

    @cached_property
    def better_higher(self) -> set[str]:
        metrics = held_out_metrics(self.planned.cell.spec.metrics, self.planned.info.description)
        return {metric.name for metric in metrics if metric.measure.higher_is_better}

    @property
    def costs(self) -> Costs:
        """The costs of the mean trial."""
        total = sum((outcome.totals.costs for outcome in self.done.outcomes), Costs())
        return self._per_trial(total, len(self.final[LOSS.name]))

    @property
    def curve_costs(self) -> Costs:
        total = sum((outcome.totals.curve_costs for outcome in self.done.outcomes), Costs())
        return self._per_trial(total, self.curves[LOSS.name].shape[1])

    def _per_trial(self, total: Costs, trials: int) -> Costs:
        costs, batches = (
            total.map(lambda cost: cost / trials),
            self.planned.cell.spec.problem.pooled or 1,
        )
        return replace(costs, samples=batches * costs.samples, gradients=batches * costs.gradients)

    @property
    def diverged(self) -> int:
        return int(np.isinf(self.final[LOSS.name]).sum())

    @property
    def blew_up(self) -> int:
        """The number of trials whose loss ran away, but is still finite."""
        return sum(int(outcome.failed.sum()) for outcome in self.done.outcomes) - self.diverged

    @property
    def held_out_rows(self) -> int | None:
        """The number of rows that the ranking metric is measured on, if they are held out."""
        rows = self.planned.info.description.held_out.get(self.planned.metric.rows)
        counts = (self.planned.info.weights > 0) & self.planned.present_at_the_end
        return None if rows is None else int(rows[counts].sum())

    @np.errstate(over="ignore", invalid="ignore")
    def score(self) -> float:
        """Return the statistic of the ranking metric, as a mean over instances."""
        metric = self.metric
        errors = metric.error(self.final[metric.name]).reshape(self.instances, -1)
        errors = np.where(np.isnan(errors), metric.error(metric.measure.worst), errors)
        return float(metric.error(statistic_of(errors, self.planned.cell.statistic).mean()))

    @cached_property
    def tried(self) -> list[Tried]:
        """Tuning's candidates, with excesses over the least values of the instances that each saw."""
        cell = self.planned.cell
        if not (cell.search and self.done.tuning):
            return []

        def excess(value: float, metric: Metric, instances: int) -> float:
            least = self.offsets(metric)[:instances]
            return max(value - float(np.mean(least)), 0.0) if any(least) else value

        found = []
        for each in self.done.tuning.tried:
            seen = cell.search.instances_seen(each.trials)
            score = excess(each.score, cell.tuned_for, seen)
            loss = excess(each.training_loss, LOSS, seen)
            found.append(replace(each, score=score, training_loss=loss))
        return found

    def trial_errors(self, recorded: Metric, resolution: float = 0.0) -> TrialErrors:
        """Return its errors in a recorded metric, as a comparison needs them."""
        cell, outcomes = self.planned.cell, self.done.outcomes
        errors = np.vstack([outcome.errors(recorded) for outcome in outcomes])
        if self.reported(recorded) != recorded:
            errors = np.maximum(errors - np.array(self.offsets(recorded))[:, None], 0)
        overlap, size = self._overlap(recorded), cell.spec.minibatch_size(self.planned.info.M)
        without_fold: list[Values] = [
            np.where(np.isinf(own), np.inf, recorded.error(outcome.without_fold[recorded.name]))
            for own, outcome in zip(errors, outcomes, strict=True)
            if recorded.name in outcome.without_fold and not (overlap or self._has_fresh_rows)
        ]
        spec, timing = cell.spec, cell.spec.timing
        length = spec.H * spec.K, timing.is_open_ended, spec.schedule.is_constant or timing.span
        run = size, length, self.done.step, spec.schedule, spec.output
        on_validation = recorded.rows == "validation"
        return TrialErrors(
            errors,
            cell.statistic,
            without_fold,
            overlap,
            rounding=10 * self.rounding,
            resolution=resolution,
            deterministic=cell.spec.is_deterministic,
            tuned_on_these_rows=bool(cell.search or cell.spec.stopping) and on_validation,
            run=run if size and self.done.tuned.keys() <= {"step", "schedule"} else None,
        )

    @property
    def _has_fresh_rows(self) -> bool:
        """Whether the instances share no rows, so that their spread has all the chance in them."""
        data = self.planned.scenario.data
        is_generated = data and data.is_generated and not (data.held_out_paths or data.leave_out)
        return bool(is_generated) and self.instances > 1

    def _overlap(self, recorded: Metric) -> float:
        """Return the held-out rows over the training rows, if each instance draws them anew."""
        data, described = self.planned.scenario.data, self.planned.info.description
        if self.instances == 1 or recorded.rows not in described.held_out or data is None:
            return 0.0
        if self._has_fresh_rows or not isinstance(getattr(data, recorded.rows), float):
            return 0.0
        training = described.rows[0] if data.split.shares_rows else described.rows.sum()
        return float(described.held_out[recorded.rows].sum() / training)

    def _pooled(self, recorded: list[Mapping[str, Any]]) -> Arrays:
        """Return the metrics that all instances have, with their trials side by side."""
        first, *others = (with_excesses(own, self.planned, i) for i, own in enumerate(recorded))
        if not others:
            return first  # spares a copy of millions of trials
        shared = [name for name in first if all(name in own for own in others)]
        return {name: np.hstack([own[name] for own in (first, *others)]) for name in shared}


def with_excesses(
    metrics: Mapping[str, Any], planned: PlannedCell, instance: int = 0
) -> dict[str, Any]:
    """Return the recorded metrics, and before them each excess over a known least value."""
    excesses = {
        excess.name: np.maximum(metrics[plain.name] - least, 0)
        for plain, excess in EXCESS_OF.items()
        if plain.name in metrics and (least := planned.least(plain, instance)) is not None
    }
    return excesses | dict(metrics)
