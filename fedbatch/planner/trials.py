"""Measuring one setting: a strategy at some H and K."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fedbatch.analysis.costs import final_costs, spent
from fedbatch.base import statistics
from fedbatch.base.progress import Status, Watcher, unwatched
from fedbatch.runtimes.local import LocalRuntime
from fedbatch.scenario.methods import Tune
from fedbatch.study.cache import Cache
from fedbatch.study.cells import Job
from fedbatch.study.plan import PlannedCell
from fedbatch.study.stages import tune_and_run
from strategies.costs import Costs

_TUNING_TRIALS = 32
_SAMPLES_PRICED, _TRIALS_PRICED = 32, 8
_NOTCHES = (2**-0.25, 1.0, 2**0.25)


@dataclass(frozen=True)
class Candidate:
    planned: PlannedCell
    """With the setting's H and K."""
    step: float
    value: float
    """The 1 − δ quantile of the error, or else a lesser statistic that already misses the target."""
    low: float = math.nan
    high: float = math.inf


def resized(planned: PlannedCell, H: int, K: int) -> PlannedCell:
    spec = planned.cell.spec.model_copy(update={"H": H, "K": K})
    return replace(planned, cell=planned.cell.model_copy(update={"spec": spec}))


class Bench:
    def __init__(self, planned: PlannedCell, delta: float, watcher: Watcher) -> None:
        self.delta, self.watcher, self.optimum = delta, watcher, planned.info.reference.optimum
        unknown = "gradient_norm2" if planned.info.problem.objective.measures_gradient else "loss"
        self.metric = unknown if self.optimum is None else "suboptimality"
        self.trials = max(math.ceil(20 / delta), 400)
        self.runtime = LocalRuntime(Cache(None, "local"), unwatched, None)
        self.measured: dict[tuple[str, int, int], Candidate] = {}
        self.confirmations = 0
        self._a_round: dict[str, tuple[int, Costs]] = {}

    def costs(self, planned: PlannedCell) -> dict[str, Any]:
        """Return what a setting would spend, from one round of it. Only samples grow with H."""
        spec = planned.cell.spec
        if planned.label not in self._a_round:
            one = resized(planned, min(spec.H, _SAMPLES_PRICED), 1).cell.spec
            job = Job(
                one, planned.info.description, "price", {"step": (1e-9,)}, range(_TRIALS_PRICED)
            )
            self._a_round[planned.label] = one.H, final_costs(self.runtime.execute("", [job])[0])
        H, costs = self._a_round[planned.label]
        costs = replace(
            costs,
            samples=costs.samples / H * spec.H,
            slowest_samples=costs.slowest_samples / H * spec.H,
        )
        return spent(planned, spec.K, costs.map(lambda cost: cost * spec.K))

    def price(self, planned: PlannedCell) -> tuple[float, float]:
        """Return modelled time, or else rounds. Fewer samples break a tie."""
        costs = self.costs(planned)
        return costs["seconds" if planned.scenario.cost else "rounds"], costs["samples"]

    def measure(self, planned: PlannedCell, hopeless_above: float) -> Candidate:
        """Tunes the step for the median, and then tries its neighbours for the tail."""
        spec = planned.cell.spec
        name = planned.label, spec.H, spec.K
        known = self.measured.get(name)
        if known and (known.high < math.inf or known.value > hopeless_above):
            return known
        self.watcher(Status("Searching", detail=f"{planned.label} with H = {spec.H}, K = {spec.K}"))
        # The search may use shortcuts that are exact in distribution. Confirmation never does.
        quick = spec.model_copy(
            update={"problem": spec.problem.model_copy(update={"sampling": "fast"})}
        )
        tune = Tune(metric=self.metric, statistic="median", trials=_TUNING_TRIALS)
        bare = {
            "trials": 1,
            "curve_points": 0,
            "curve_trials": 0,
            "every_gradient": False,
            "twins": False,
        }
        (tuned,) = tune_and_run(
            [planned.cell.model_copy(update={"spec": quick, "step": tune, **bare})], self.runtime
        )
        setting = Candidate(
            planned, tuned.step, min((tuned.tuning or {})["scores"]) - (self.optimum or 0)
        )
        if setting.value <= hopeless_above:
            steps = tuple(setting.step * notch for notch in _NOTCHES)
            job = Job(
                quick,
                planned.info.description,
                f"{planned.cell.seed}/search",
                {"step": steps},
                range(self.trials),
            )
            setting = min(self._tails(planned, job), key=lambda found: found.value)
        self.measured[name] = setting
        return setting

    def confirm(self, planned: PlannedCell, step: float) -> Candidate:
        """On trials that no search has seen."""
        self.watcher(Status("Confirming on fresh trials"))
        self.confirmations += 1
        stream = f"{planned.cell.seed}/confirm {self.confirmations}"
        return self._tails(
            planned,
            Job(
                planned.cell.spec,
                planned.info.description,
                stream,
                {"step": (step,)},
                range(2 * self.trials),
            ),
        )[0]

    def _tails(self, planned: PlannedCell, job: Job) -> list[Candidate]:
        final = self.runtime.execute("", [job])[0].final
        errors = (
            final[self.metric]
            if self.optimum is None
            else np.maximum(final["loss"] - self.optimum, 0)
        )
        return [
            Candidate(planned, step, **statistics.quantile(np.sort(values), self.delta))
            for step, values in zip(job.values["step"], errors, strict=True)
        ]
