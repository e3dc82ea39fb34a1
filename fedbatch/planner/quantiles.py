"""A setting's 1 − δ quantile, by the best means that applies to it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from clients.cohorts.cohort import Cohort
from clients.support.arrays import Floats
from clients.support.errors import DataError
from fedbatch.analysis.guarantees import guarantees, law_of
from fedbatch.base import statistics
from fedbatch.engine.jobs import Job
from fedbatch.experiment import rare_runs
from fedbatch.experiment.cells import RunSpec
from fedbatch.experiment.planned import PlannedCell
from fedbatch.experiment.problems.problem_info import ProblemInfo
from fedbatch.metrics.metric import GRADIENT_NORM, LOSS, SUBOPTIMALITY, Metric
from fedbatch.runtimes.local import LocalRuntime
from fedbatch.tails.exact_law import is_gaussian
from fedbatch.tails.quadratic_form import Mixture
from fedbatch.tails.rare_events import RareEvents
from fedbatch.tails.subset_simulation import Effort, trusted
from fedbatch.tuning.stages import stream_of

LEAST_TRIALS_DELTA = 1e-5
"""The least δ for which the planner runs plain trials."""
_TOO_LONG = "there are too many rounds for subset simulation"
_ROUGH = Effort(runs=500, moves=1)
_ROUGH_MARGIN = 1.15
"""The factor by which a rough estimate may come out low."""


@dataclass(frozen=True)
class Candidate:
    planned: PlannedCell
    """The strategy at the setting's H and K."""
    values: dict[str, Any]
    """The step, and any other tuned key."""
    value: float
    """The 1 − δ quantile of the error, or without a `means` its median."""
    low: float = math.nan
    high: float = math.inf
    trials: int = 0
    means: Literal["", "exact", "chernoff", "trials", "subset"] = ""
    """How the quantile was found."""
    unknown: str = ""
    """The reason why the quantile is not known, if it is not."""

    @property
    def spec(self) -> RunSpec:
        """The run, with its tuned values."""
        return self.planned.with_values(self.values).cell.spec


def planned_metric(infos: list[ProblemInfo]) -> Metric:
    """Return the error that the planner keeps below its target."""
    if all(info.reference.optimum is not None for info in infos):
        return SUBOPTIMALITY
    return GRADIENT_NORM if infos[0].problem.objective.traits.measures_gradient else LOSS


class Quantiles:
    def __init__(self, planned: PlannedCell, delta: float, runtime: LocalRuntime) -> None:
        self.delta, self.runtime = delta, runtime
        optima = [info.reference.optimum for info in planned.infos]
        self.metric = planned_metric(planned.infos)
        self.recorded = LOSS if self.metric == SUBOPTIMALITY else self.metric
        self.optima = [0.0 if None in optima else optimum or 0.0 for optimum in optima]
        self.warnings: dict[str, None] = {}

    def at(
        self,
        planned: PlannedCell,
        values: dict[str, Any],
        steps: list[float],
        purpose: str,
        trials: int,
        rough: bool,
    ) -> list[Candidate]:
        """Return the quantile at each of these steps, over all instances."""
        tuned = planned.with_values(values).with_specs(
            lambda spec: spec.model_copy(update={"metrics": ()})
        )
        blanks = [Candidate(planned, values | {"step": step}, math.inf) for step in steps]
        share = (
            0.05 if rough and self.delta >= LEAST_TRIALS_DELTA else 1
        )  # or else trials are quicker
        gaussian = is_gaussian(tuned.cell.spec)
        if gaussian or self.delta < LEAST_TRIALS_DELTA:
            laws = [
                law_of(tuned, blank.values["step"], self._cohorts(tuned), share) for blank in blanks
            ]
            if all(isinstance(law, Mixture) for law in laws):
                return [self._from_law(*pair, gaussian) for pair in zip(blanks, laws, strict=True)]
        if self.delta < LEAST_TRIALS_DELTA:
            return self._from_subsets(tuned, blanks, purpose, rough)
        return self._from_trials(tuned, blanks, purpose, trials)

    def bound(self, setting: Candidate) -> float | None:
        """Return the least proven bound on the setting's quantile."""
        tuned = setting.planned.with_values(setting.values)
        step, cohorts = setting.values["step"], self._cohorts(tuned)
        law = law_of(tuned, step, cohorts)
        found = guarantees(tuned, step, law, cohorts, [tuned.cell.spec.K], [self.delta])
        return (
            float(found.least[0])
            if found.least is not None and found.metric == self.metric
            else None
        )

    def _cohorts(self, planned: PlannedCell) -> Callable[[int], Cohort]:
        return lambda instance: self.runtime.cohort(planned.cell.specs[instance])

    def _from_law(self, blank: Candidate, law: Any, gaussian: bool) -> Candidate:
        if gaussian:
            value = law.quantile(self.delta)
            return replace(blank, value=value, low=value, high=value, means="exact")
        value = law.chernoff(self.delta)
        return replace(blank, value=value, high=value, means="chernoff")

    def _from_subsets(
        self, tuned: PlannedCell, blanks: list[Candidate], purpose: str, rough: bool
    ) -> list[Candidate]:
        spec = tuned.cell.spec
        too_long = rare_runs.blocks_of(spec, tuned.info.M) > rare_runs.MOST_BLOCKS
        if reason := _TOO_LONG if too_long else rare_runs.doubt(spec, tuned.info.description):
            return [self._unknown(blank, reason) for blank in blanks]
        try:
            rare_runs.require_estimable(spec, tuned.info.M, "")
        except DataError as error:
            return [self._unknown(blank, str(error)) for blank in blanks]
        effort, repeats = (_ROUGH, 1) if rough else (rare_runs.EFFORT, rare_runs.REPEATS)
        rare = RareEvents(
            tuned, self.recorded, self.optima, self._cohorts(tuned), self.runtime.threads
        )
        steps = [blank.values["step"] for blank in blanks for _ in range(repeats)]
        found = rare.estimates(steps, [self.delta], effort, purpose)
        settings = []
        for place, blank in enumerate(blanks):
            own = found[place * repeats : (place + 1) * repeats]
            values = self._floored(np.array([each.quantiles[0] for each in own]))
            high = values.max() * (_ROUGH_MARGIN if rough else 1)
            known = replace(blank, value=values.mean(), low=values.min(), high=high, means="subset")
            is_known = spec.is_deterministic or trusted(own, 0)
            settings.append(known if is_known else self._unknown(blank, rare_runs.STUCK))
        return settings

    def _unknown(self, blank: Candidate, reason: str) -> Candidate:
        self.warnings[f"Some settings were passed over, since {reason}."] = None
        return replace(blank, means="subset", unknown=reason)

    def _from_trials(
        self, tuned: PlannedCell, blanks: list[Candidate], purpose: str, trials: int
    ) -> list[Candidate]:
        cell = tuned.cell
        jobs = [
            Job(
                spec,
                info.description,
                stream_of(cell, purpose, instance),
                {"step": tuple(blank.values["step"] for blank in blanks)},
                range(-(-trials // len(cell.specs))),
                roles=(),
                scores_only=True,
            )
            for instance, (spec, info) in enumerate(zip(cell.specs, tuned.infos, strict=True))
        ]
        outcomes = zip(self.runtime.execute("", jobs), self.optima, strict=True)
        errors = np.hstack(
            [outcome.errors(self.recorded) - optimum for outcome, optimum in outcomes]
        )
        found = (statistics.quantile(np.sort(own), self.delta) for own in self._floored(errors))
        return [
            replace(blank, **quantile._asdict(), trials=errors.shape[1], means="trials")
            for blank, quantile in zip(blanks, found, strict=True)
        ]

    def _floored(self, errors: Floats) -> Floats:
        return np.maximum(errors, 0) if self.metric == SUBOPTIMALITY else errors
