"""Running a claim's scenarios, as they are or with a planted fault."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from clients.cohorts.cohort import Cohort
from clients.objectives.linear.population import PopulationCohort
from clients.protocol.replies import Reply
from clients.protocol.requests import Request, Train
from fedbatch.api.pipeline import Options, run_plan
from fedbatch.claims.measures import mean
from fedbatch.experiment.cells import RunSpec
from fedbatch.experiment.plan import make_plan
from fedbatch.experiment.problems.cohorts import whole_cohort
from fedbatch.results.data import ResultData
from fedbatch.results.summary import Row
from fedbatch.runtimes.local import LocalRuntime
from fedbatch.scenario.source import read_source
from fedbatch.tuning.stages import tune_and_run

Sabotage = Callable[[Train], Train]
"""A function that plants a fault in what the clients are asked to do."""


def cloned(request: Train) -> Train:
    """Return a request that the first client answers for all, as clones with its draws would."""
    return replace(request, turns=replace(request.turns.take(slice(1)), weights=np.ones(1)))


def repeated(request: Train) -> Train:
    """Return a request for one sample, which is the mean of that sample repeated H times."""
    return replace(request, turns=replace(request.turns, counts=np.ones_like(request.turns.counts)))


def uncoupled(request: Train) -> Train:
    """Return a request in which twins draw their own indices."""
    samples = request.samples
    assert samples.training_sets
    trials = samples.trials + 2**31 * samples.training_sets.twins
    return replace(request, samples=replace(samples, trials=trials))


class _Sabotaged:
    def __init__(self, cohort: Cohort, sabotage: Sabotage) -> None:
        self.cohort, self.sabotage, self.describe = cohort, sabotage, cohort.describe

    def answer(self, request: Request) -> Reply:
        return self.cohort.answer(self.sabotage(request) if isinstance(request, Train) else request)


class _SabotagedRuntime(LocalRuntime):
    sabotage: Sabotage | None = None

    def cohort(self, spec: RunSpec) -> Any:
        honest = super().cohort(spec)
        return _Sabotaged(honest, self.sabotage) if self.sabotage else honest


@dataclass(frozen=True)
class ClaimRunner:
    seed: int
    scenarios: list[dict[str, Any]] = field(default_factory=list)
    """The scenarios that were run without a planted fault."""

    def run(
        self, keys: dict[str, Any], sabotage: Sabotage | None = None, /, **more: Any
    ) -> ResultData:
        keys = {"seed": self.seed, "curve_points": 0} | keys | more
        if not sabotage:
            self.scenarios.append(keys)
        plan = make_plan(read_source(keys))
        runtime = _SabotagedRuntime()
        runtime.sabotage = sabotage
        return run_plan(plan, Options(), lambda *_: tune_and_run(plan.cells, runtime))[0]

    def rows(
        self, keys: dict[str, Any], sabotage: Sabotage | None = None, /, **more: Any
    ) -> list[Row]:
        return self.run(keys, sabotage, **more).rows

    def row(self, keys: dict[str, Any], sabotage: Sabotage | None = None, /, **more: Any) -> Row:
        return self.rows(keys, sabotage, **more)[0]

    def population(self, keys: dict[str, Any]) -> PopulationCohort:
        plan = make_plan(read_source(keys | {"seed": self.seed}))
        cohort = whole_cohort(plan.planned_cells[0].info.problem)
        assert isinstance(cohort, PopulationCohort)
        return cohort

    def optimization_error(self, keys: dict[str, Any], trials: int = 100) -> float:
        """Return the mean training loss, less that of each trial's own best fit."""
        cohort = self.population(keys)
        best: Any = [
            cohort.training_reference(f"{self.seed}/run", t).optimum for t in range(trials)
        ]
        return mean(self.row(keys, trials=trials), "loss") - float(np.mean(best))
