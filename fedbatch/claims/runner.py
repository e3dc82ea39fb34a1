"""What a claim is, and the means to run its experiment and its control."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clients.cohort import Cohort
from clients.objectives.linear.population import PopulationCohort
from clients.replies import Reply
from clients.requests import Request, Train
from fedbatch.api.pipeline import Options, run_plan
from fedbatch.api.results import Results
from fedbatch.base.numbers import number, times
from fedbatch.base.progress import unwatched
from fedbatch.results.summary import Row
from fedbatch.runtimes.local import LocalRuntime
from fedbatch.scenario.source import read_source
from fedbatch.study.cache import Cache
from fedbatch.study.cells import RunSpec
from fedbatch.study.cohorts import whole_cohort
from fedbatch.study.plan import make_plan
from fedbatch.study.stages import tune_and_run

Sabotage = Callable[[Train], Train]
"""A control changes only which samples are drawn, and how they are weighted."""

Lines = dict[str, Sequence[tuple[Any, Any]]]


def cloned(request: Train) -> Train:
    """Let the first client answer for all, as identical clients that share their draws would."""
    return replace(request, turns=replace(request.turns.take(slice(1)), weights=np.ones(1)))


def repeated(request: Train) -> Train:
    """Use one sample, which is the mean of that sample repeated H times."""
    return replace(request, turns=replace(request.turns, counts=np.ones_like(request.turns.counts)))


def uncoupled(request: Train) -> Train:
    """Let twins draw their own indices."""
    samples = request.samples
    assert samples.training_sets
    return replace(
        request,
        samples=replace(samples, trials=samples.trials + 2**31 * samples.training_sets.twins),
    )


@dataclass(frozen=True)
class Finding:
    held: bool | None
    """None is inconclusive."""
    measured: str
    control_failed: bool
    control: str
    x: str
    y: str
    lines: Lines


@dataclass(frozen=True)
class Claim:
    name: str
    title: str
    statement: str
    experiment: Callable[["ClaimRunner"], Finding]
    erratum: str
    """A condition or a correction without which the published statement is not true."""
    caveat: str


class Paper:
    def __init__(self, title: str) -> None:
        self.title, self.claims = title, list[Claim]()

    def claim(self, title: str, statement: str, erratum: str = "", caveat: str = "") -> Any:
        """Decorates an experiment, whose name becomes the claim's."""

        def add(experiment: Callable[[ClaimRunner], Finding]) -> Any:
            self.claims.append(
                Claim(experiment.__name__, title, statement, experiment, erratum, caveat)
            )
            return experiment

        return add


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

    def run(
        self, keys: dict[str, Any], sabotage: Sabotage | None = None, /, **more: Any
    ) -> Results:
        plan = make_plan(read_source({"seed": self.seed, "curve_points": 0} | keys | more))
        runtime = _SabotagedRuntime(Cache(None, "local"), unwatched, None)
        runtime.sabotage = sabotage
        return run_plan(plan, Options(), lambda _: tune_and_run(plan.cells, runtime))[0]

    def rows(
        self, keys: dict[str, Any], sabotage: Sabotage | None = None, /, **more: Any
    ) -> list[Row]:
        return self.run(keys, sabotage, **more).summary["results"]

    def optimization_error(self, keys: dict[str, Any], trials: int = 100) -> float:
        """The mean training loss, less that of each trial's own best fit."""
        keys = keys | {"seed": self.seed, "trials": trials}
        cohort = whole_cohort(make_plan(read_source(keys)).planned_cells[0].info.problem)
        assert isinstance(cohort, PopulationCohort)
        best: Any = [
            cohort.training_reference(f"{self.seed}/run", t).optimum for t in range(trials)
        ]
        return mean(self.rows(keys)[0], "loss") - float(np.mean(best))


def mean(row: Row, metric: str) -> float:
    return number(row["final"][metric]["mean"])


def slope(line: Sequence[tuple[float, float]]) -> float:
    with np.errstate(all="ignore"):
        x, y = np.log(line).T
        return float(np.cov(x, y)[0, 1] / x.var(ddof=1))


def span(slacks: Sequence[Any]) -> str:
    low, high = (times(end(map(number, slacks)), 2) for end in (min, max))
    return low if low == high else f"{low} to {high}"
