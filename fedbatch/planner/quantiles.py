"""A setting's 1 − δ quantile, by the best means that applies to it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clients.arrays import Floats
from clients.cohort import Cohort
from fedbatch.analysis.guarantees import guarantees, law_of
from fedbatch.base import statistics
from fedbatch.runtimes.local import LocalRuntime
from fedbatch.runtimes.rare_events import RareEvents
from fedbatch.study import rare_runs
from fedbatch.study.cells import Job
from fedbatch.study.exact_law import is_gaussian
from fedbatch.study.planned import PlannedCell
from fedbatch.theory.quadratic_form import Mixture
from fedbatch.theory.subset_simulation import Effort

TRIALS_REACH = 1e-5
"""Is the least δ for which the planner runs plain trials."""
_ROUGH = Effort(runs=500, moves=1)
_ROUGH_MARGIN = 1.15
"""A rough estimate comes out low by up to about this factor."""


@dataclass(frozen=True)
class Candidate:
    planned: PlannedCell
    """Has the setting's H and K."""
    values: dict[str, Any]
    """Has the step, and any other tuned key."""
    value: float
    """Is the 1 − δ quantile of the error, or without a `means` the median."""
    low: float = math.nan
    high: float = math.inf
    trials: int = 0
    means: str = ""
    """Is "exact", "chernoff", "trials" or "subset"."""


class Quantiles:
    def __init__(self, planned: PlannedCell, delta: float, runtime: LocalRuntime) -> None:
        self.delta, self.runtime = delta, runtime
        optima = [info.reference.optimum for info in planned.infos]
        unknown = "gradient_norm2" if planned.info.problem.objective.measures_gradient else "loss"
        self.metric, self.recorded = (
            (unknown, unknown) if None in optima else ("suboptimality", "loss")
        )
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
        tuned = planned.with_specs(
            lambda spec: spec.with_values(values).model_copy(update={"metrics": ()})
        )
        blanks = [Candidate(planned, values | {"step": step}, math.inf) for step in steps]
        share = 0.05 if rough and self.delta >= TRIALS_REACH else 1  # or else trials are quicker
        gaussian = is_gaussian(tuned.cell.spec)
        if gaussian or self.delta < TRIALS_REACH:
            laws = [
                law_of(tuned, blank.values["step"], self._cohorts(tuned), share) for blank in blanks
            ]
            if all(isinstance(law, Mixture) for law in laws):
                return [self._from_law(*pair, gaussian) for pair in zip(blanks, laws, strict=True)]
        if self.delta < TRIALS_REACH:
            return self._from_subsets(tuned, blanks, purpose, rough)
        return self._from_trials(tuned, blanks, purpose, trials)

    def bound(self, setting: Candidate) -> float | None:
        """Return the least proven bound on the setting's quantile."""
        tuned = setting.planned.with_specs(lambda spec: spec.with_values(setting.values))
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
        value = law.quantile(self.delta) if gaussian else law.chernoff(self.delta)
        low, means = (value, "exact") if gaussian else (math.nan, "chernoff")
        return replace(blank, value=value, low=low, high=value, means=means)

    def _from_subsets(
        self, tuned: PlannedCell, blanks: list[Candidate], purpose: str, rough: bool
    ) -> list[Candidate]:
        if rare_runs.blocks_of(tuned.cell.spec, tuned.info.M) > rare_runs.MOST_BLOCKS:
            self.warnings[
                "Settings with too many rounds for subset simulation were passed over."
            ] = None
            return [replace(blank, means="subset") for blank in blanks]
        effort, repeats = (_ROUGH, 1) if rough else (rare_runs.EFFORT, rare_runs.REPEATS)
        rare = RareEvents(
            tuned, self.recorded, self.optima, self._cohorts(tuned), self.runtime.threads
        )
        steps = [blank.values["step"] for blank in blanks for _ in range(repeats)]
        found = rare.estimates(steps, [self.delta], effort, purpose)
        if not rough and any(each.stuck for each in found) and not tuned.info.problem.deterministic:
            self.warnings[rare_runs.STUCK] = None
        quantiles = self._floored(np.reshape([each.quantiles for each in found], (len(blanks), -1)))
        return [
            replace(
                blank,
                value=own.mean(),
                low=own.min(),
                high=own.max() * (_ROUGH_MARGIN if rough else 1),
                means="subset",
            )
            for blank, own in zip(blanks, quantiles, strict=True)
        ]

    def _from_trials(
        self, tuned: PlannedCell, blanks: list[Candidate], purpose: str, trials: int
    ) -> list[Candidate]:
        cell = tuned.cell
        jobs = [
            Job(
                spec,
                info.description,
                f"{cell.seed}/{purpose}" + f" {instance}" * bool(instance),
                {"step": tuple(blank.values["step"] for blank in blanks)},
                range(-(-trials // len(cell.specs))),
                roles=(),
                scores_only=True,
            )
            for instance, (spec, info) in enumerate(zip(cell.specs, tuned.infos, strict=True))
        ]
        outcomes = zip(self.runtime.execute("", jobs), self.optima, strict=True)
        errors = np.hstack(
            [outcome.final[self.recorded] - optimum for outcome, optimum in outcomes]
        )
        found: Any = (
            statistics.quantile(np.sort(own), self.delta) for own in self._floored(errors)
        )
        return [
            replace(blank, **quantile, trials=errors.shape[1], means="trials")
            for blank, quantile in zip(blanks, found, strict=True)
        ]

    def _floored(self, errors: Floats) -> Floats:
        return np.maximum(errors, 0) if self.metric == "suboptimality" else errors
