"""What a claim is, and the means to run its experiment and its control."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

import numpy as np

from clients.cohorts.cohort import Cohort
from clients.objectives.linear.population import PopulationCohort
from clients.protocol.replies import Reply
from clients.protocol.requests import Request, Train
from fedbatch.api.pipeline import Options, run_plan
from fedbatch.base.numbers import times
from fedbatch.base.progress import unwatched
from fedbatch.engine.cache import Cache
from fedbatch.experiment.cells import RunSpec
from fedbatch.experiment.plan import make_plan
from fedbatch.experiment.problems.cohorts import whole_cohort
from fedbatch.results.data import ResultData
from fedbatch.results.summary import Row
from fedbatch.runtimes.local import LocalRuntime
from fedbatch.scenario.source import read_source
from fedbatch.tuning.stages import tune_and_run

Sabotage = Callable[[Train], Train]
"""Plants a fault in what the clients are asked to do."""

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


class Control(StrEnum):
    """What a claim's control is. Each must fail the test that the claim passes."""

    BROKEN = "An assumption is broken"
    IGNORED = "The prescription is ignored"
    FAULT = "A fault is planted"
    WEAKER = "The bound is cut down"
    OPPOSITE = "The setting is one where the opposite is expected"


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
    setup: str
    control_kind: Control


class Paper:
    def __init__(self, title: str) -> None:
        self.title, self.claims = title, list[Claim]()

    def claim(
        self,
        title: str,
        statement: str,
        erratum: str = "",
        caveat: str = "",
        *,
        setup: str,
        control: Control,
    ) -> Any:
        """Decorates an experiment, whose name becomes the claim's."""

        def add(experiment: Callable[[ClaimRunner], Finding]) -> Any:
            self.claims.append(
                Claim(
                    experiment.__name__,
                    title,
                    statement,
                    experiment,
                    erratum,
                    caveat,
                    setup,
                    control,
                )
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
    scenarios: list[dict[str, Any]] = field(default_factory=list)
    """Has each scenario that was run without a planted fault."""

    def run(
        self, keys: dict[str, Any], sabotage: Sabotage | None = None, /, **more: Any
    ) -> ResultData:
        keys = {"seed": self.seed, "curve_points": 0} | keys | more
        self.scenarios.extend([] if sabotage else [keys])
        plan = make_plan(read_source(keys))
        runtime = _SabotagedRuntime(Cache(None, "local"), unwatched, None)
        runtime.sabotage = sabotage
        return run_plan(plan, Options(), lambda *_: tune_and_run(plan.cells, runtime))[0]

    def rows(
        self, keys: dict[str, Any], sabotage: Sabotage | None = None, /, **more: Any
    ) -> list[Row]:
        return self.run(keys, sabotage, **more).rows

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
        return mean(self.rows(keys, trials=trials)[0], "loss") - float(np.mean(best))


def mean(row: Row, metric: str) -> float:
    return row.final[metric].mean


def slope(line: Sequence[tuple[float, float]]) -> float:
    with np.errstate(all="ignore"):
        x, y = np.log(line).T
        return float(np.cov(x, y)[0, 1] / x.var(ddof=1))


def span(slacks: Sequence[Any], digits: int = 2) -> str:
    low, high = (times(end(slacks), digits) for end in (min, max))
    return low if low == high else f"{low} to {high}"


def is_at(row: Row, metric: str, level: float) -> bool:
    """Return whether the mean is within 4.5 standard errors of its closed form."""
    return abs(mean(row, metric) - level) < 4.5 * row.final[metric].stderr


def of_levels(rows: Sequence[Row], metric: str, levels: Sequence[float]) -> str:
    """Return how the means stand to their closed forms, in words."""
    ratios = [mean(row, metric) / level for row, level in zip(rows, levels, strict=True)]
    return f"the mean is {span(ratios, 3)} its closed form"
