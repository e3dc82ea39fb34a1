"""A job: some configurations of a run on some trials, with the names that the cache knows it by."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from clients.data.folds import FOLDS
from clients.data.histograms import BINS
from clients.protocol.replies import Description
from fedbatch.base.files import relocated
from fedbatch.experiment.cells import RunSpec, by_content, lane_width
from fedbatch.metrics.metric import Metric, held_out_metrics

_MOST_KEPT = 2**22
"""The most numbers that the cache keeps of a cell, in order to go on with more rounds."""


@dataclass(frozen=True)
class Job:
    """Each configuration on each of `trials`. Lanes run through the trials fastest."""

    spec: RunSpec
    description: Description
    stream: str
    values: dict[str, tuple[float, ...]]
    """Each configuration's `step`, and any other key that differs between them."""
    trials: range
    curve_points: int = 0
    curve_trials: int = 0
    """The number of trials, from 0, that are recorded along the way."""
    every_gradient: bool = False
    """Whether every round is evaluated, for `mean_gradient_norm2`."""
    twins: bool = False
    """Whether each lane has a twin, whose training set differs in one example."""

    roles: tuple[str, ...] = ("test", "validation")
    """The held-out rows to evaluate."""
    by_fold: Metric | None = None
    """The metric of held-out rows to measure at the end without each fold of them as well."""
    judged_by: Metric | None = None
    """The metric to measure for each client without each fold of its test rows as well."""
    scores_only: bool = False
    """Whether the models may be thrown away."""
    offset: int = 0
    """The number of configurations before this block's, in the job that it was split from."""
    cell: int | None = None
    """The cell whose progress this job's first lane stands for."""
    needs_gradient: bool = True
    """Whether the exact gradient's norm is of any use."""
    stage: int = 0
    """Its stage of tuning, from 1, or 0 for the trials that are reported."""

    @property
    def configurations(self) -> int:
        return len(self.values["step"])

    @property
    def lanes(self) -> int:
        return self.configurations * len(self.trials)

    @property
    def M(self) -> int:
        return len(self.description.rows)

    @property
    def dim(self) -> int:
        return len(self.description.start)

    @cached_property
    def held_out_metrics(self) -> list[Metric]:
        recorded = held_out_metrics(self.spec.metrics, self.description)
        return [metric for metric in recorded if metric.rows in self.roles]

    @property
    def is_by_client(self) -> bool:
        return bool(self.judged_by) or (self.spec.problem.tests_own_rows and not self.scores_only)

    def needs(self, tallied: str) -> bool:
        """Return whether one of its metrics needs `counts` by class, or each row's `outputs`."""
        return any(metric.measure.needs == tallied for metric in self.held_out_metrics)

    @property
    def ranks_by_outputs(self) -> bool:
        return bool(self.by_fold and self.by_fold.measure.needs == "outputs")

    def reads_rows(self, metric: Metric) -> bool:
        """Return whether the server gets each held-out row's outputs for a metric."""
        return metric.measure.needs == "outputs" and not self.spec.keeps_rows

    @property
    def lane_width(self) -> int:
        """About how many numbers the server holds for each lane."""
        spec, described = self.spec, self.description
        rows = sum(counts.sum() for counts in described.held_out.values()) * self.needs("outputs")
        if rows and spec.keeps_rows:  # a bin's count takes a quarter of what a float does both ways
            rows = BINS / 4 * (2 * len(self.roles) + FOLDS * self.ranks_by_outputs)
        width = lane_width(spec.algorithm(), described, spec.participants, spec.K)
        draws_all = not (spec.is_ideal or spec.algorithm().round_scheduler.is_asynchronous)
        width += self.M * (draws_all + 4 * (spec.timing.availability.kind == "markov"))
        width += spec.participants * self.dim * bool(spec.fault)
        return width + int(rows) * (described.classes or 1)

    @property
    def curve_lanes(self) -> int:
        return len(range(self.trials.start, min(self.trials.stop, self.curve_trials)))

    @property
    def curve_rounds(self) -> list[int]:
        return curve_rounds(self.spec.K, self.curve_points) if self.curve_lanes else []

    @property
    def identity(self) -> str:
        """A name that jobs with equal outcomes share."""
        return f"{self._named(self.spec)} {self.curve_rounds}"

    @property
    def lineage(self) -> str | None:
        """A name that jobs share if they differ in K alone, and their first rounds are then the same.

        It is None otherwise, and where the last state is too large to be worth keeping.
        """
        spec, schedule = self.spec, self.spec.schedule
        knows_K = schedule.kind not in ("constant", "inverse") or schedule.warmup
        algorithm = spec.algorithm()
        ends_otherwise = spec.stopping or algorithm.personal.final_samples
        if (
            self.scores_only
            or spec.timing.seconds
            or knows_K
            or ends_otherwise
            or spec.has_plugins
            or spec.masked
            or algorithm.runs_lane_by_lane
        ):
            return None
        if (
            not spec.problem.objective.traits.is_expensive
            and self.lane_width * self.trials.stop > _MOST_KEPT
        ):
            return None
        return f"any K: {self._named(spec.model_copy(update={'K': 0}))}"

    def _named(self, spec: RunSpec) -> str:
        keys = relocated(spec.model_dump(mode="json"), by_content(spec.digests))
        asked = self.stream, self.values, self.trials, self.curve_lanes, self.roles
        keys["absent"] = [each for each in keys["absent"] if each["stage"] == self.stage]
        folded = [metric and metric.name for metric in (self.by_fold, self.judged_by)]
        flags = (
            self.every_gradient,
            self.twins,
            self.scores_only,
            spec.masked and self.needs_gradient,
        )
        return f"{keys} {asked} {folded} {flags}"

    def split(self, lanes: int) -> list["Job"]:
        """Return blocks of about that many lanes. More trials leave the full blocks as they were."""
        trials = min(lanes, len(self.trials))
        count = lanes // trials
        return [
            replace(
                self,
                values={
                    name: values[start : start + count] for name, values in self.values.items()
                },
                trials=self.trials[t : t + trials],
                offset=start,
            )
            for start in range(0, self.configurations, count)
            for t in range(0, len(self.trials), trials)
        ]


def curve_rounds(K: int, points: int) -> list[int]:
    """Return round 0 and `points` more: evenly spaced, with a start dense enough for a log axis."""
    if points >= K:
        return list(range(K + 1))
    if not points:
        return []
    even = np.linspace(K, 0, points - points // 5, endpoint=False).round()
    early = np.geomspace(1, even[-1], points // 5, endpoint=False).round()
    return np.unique([0, *early, *even]).astype(int).tolist()
