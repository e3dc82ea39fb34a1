"""Measuring one setting: a strategy at some H and K."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fedbatch.progress import Status, Watcher, unwatched
from fedbatch.results import statistics
from fedbatch.results.costs import spent
from fedbatch.runtimes.local import LocalRuntime
from fedbatch.scenario.methods import Tune
from fedbatch.study.cache import Cache
from fedbatch.study.cells import Job
from fedbatch.study.conduct import conduct
from fedbatch.study.plan import Entry

_TUNING_TRIALS = 32
_NOTCHES = (2**-0.25, 1.0, 2**0.25)


@dataclass(frozen=True)
class Setting:
    entry: Entry
    """With the setting's H and K."""
    step: float
    value: float
    """The 1 − δ quantile of the error, or else a lesser statistic that already misses the target."""
    low: float = math.nan
    high: float = math.inf

    @property
    def costs(self) -> dict[str, Any]:
        return spent(self.entry, self.entry.cell.course.K)


def resized(entry: Entry, H: int, K: int) -> Entry:
    course = entry.cell.course.model_copy(update={"H": H, "K": K})
    return replace(entry, cell=entry.cell.model_copy(update={"course": course}))


def price(entry: Entry) -> tuple[float, float]:
    """Modelled time, or else rounds. Fewer samples break a tie."""
    costs = spent(entry, entry.cell.course.K)
    return costs["seconds" if entry.scenario.cost else "rounds"], costs["samples"]


class Bench:
    def __init__(self, entry: Entry, delta: float, watcher: Watcher) -> None:
        self.delta, self.watcher, self.optimum = delta, watcher, entry.facts.reference.optimum
        unknown = "loss" if entry.facts.problem.objective.kind == "torch" else "gradient_norm2"
        self.metric = unknown if self.optimum is None else "suboptimality"
        self.trials = max(math.ceil(20 / delta), 400)
        self.runtime = LocalRuntime(Cache(None, "local"), unwatched, None)
        self.measured: dict[tuple[str, int, int], Setting] = {}
        self.confirmations = 0

    def measure(self, entry: Entry, hopeless_above: float) -> Setting:
        """Tunes the step for the median, and then tries its neighbours for the tail."""
        course = entry.cell.course
        name = entry.label, course.H, course.K
        known = self.measured.get(name)
        if known and (known.high < math.inf or known.value > hopeless_above):
            return known
        self.watcher(
            Status("Searching", detail=f"{entry.label} with H = {course.H}, K = {course.K}")
        )
        # The search may use shortcuts that are exact in distribution. Confirmation never does.
        quick = course.model_copy(
            update={"problem": course.problem.model_copy(update={"sampling": "fast"})}
        )
        tune = Tune(metric=self.metric, statistic="median", trials=_TUNING_TRIALS)
        bare = {
            "trials": 1,
            "curve_points": 0,
            "curve_trials": 0,
            "every_gradient": False,
            "twins": False,
        }
        (tuned,) = conduct(
            [entry.cell.model_copy(update={"course": quick, "step": tune, **bare})], self.runtime
        )
        setting = Setting(
            entry, tuned["step"], min(tuned["tuning"]["scores"]) - (self.optimum or 0)
        )
        if setting.value <= hopeless_above:
            steps = tuple(setting.step * notch for notch in _NOTCHES)
            job = Job(
                quick,
                entry.facts.description,
                f"{entry.cell.seed}/search",
                steps,
                range(self.trials),
            )
            setting = min(self._tails(entry, job), key=lambda found: found.value)
        self.measured[name] = setting
        return setting

    def confirm(self, entry: Entry, step: float) -> Setting:
        """On trials that no search has seen."""
        self.watcher(Status("Confirming on fresh trials"))
        self.confirmations += 1
        stream = f"{entry.cell.seed}/confirm {self.confirmations}"
        return self._tails(
            entry,
            Job(
                entry.cell.course, entry.facts.description, stream, (step,), range(2 * self.trials)
            ),
        )[0]

    def _tails(self, entry: Entry, job: Job) -> list[Setting]:
        final = self.runtime.execute("", [job])[0]["final"]
        errors = (
            final[self.metric]
            if self.optimum is None
            else np.maximum(final["loss"] - self.optimum, 0)
        )
        return [
            Setting(entry, step, **statistics.quantile(np.sort(values), self.delta))
            for step, values in zip(job.steps, errors, strict=True)
        ]
