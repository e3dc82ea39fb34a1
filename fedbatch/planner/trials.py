"""Measuring one setting: a strategy at some H and K."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fedbatch.analysis.costs import spent
from fedbatch.base import statistics
from fedbatch.base.progress import Status, Watcher, unwatched
from fedbatch.runtimes.local import LocalRuntime
from fedbatch.study.cache import Cache
from fedbatch.study.cells import Job
from fedbatch.study.planned import PlannedCell
from fedbatch.study.stages import tune_and_run
from strategies.costs import Costs

_TUNING_TRIALS, _TUNING_RUNS = 64, 2048
_SAMPLES_PRICED, _TRIALS_PRICED = 32, 8
_NOTCHES = (2**-0.4, 2**-0.2, 1.0, 2**0.2)
_CLOSER_NOTCHES = (2**-0.1, 1.0, 2**0.1)
_MORE_TRIALS = (1, 4, 16, 64)
"""A quantile whose interval holds the target is measured again, on so many times the trials."""
_MOST_TRIALS = 200_000


@dataclass(frozen=True)
class Candidate:
    planned: PlannedCell
    """Has the setting's H and K."""
    values: dict[str, Any]
    """Has the step, and any other tuned key."""
    value: float
    """Is the 1 − δ quantile of the error, or else a lesser statistic that already misses the target."""
    low: float = math.nan
    high: float = math.inf
    trials: int = 0


def resized(planned: PlannedCell, H: int, K: int) -> PlannedCell:
    return planned.with_specs(lambda spec: spec.model_copy(update={"H": H, "K": K}))


class Bench:
    def __init__(self, planned: PlannedCell, delta: float, watcher: Watcher) -> None:
        self.delta, self.watcher = delta, watcher
        optima = [info.reference.optimum for info in planned.infos]
        unknown = "gradient_norm2" if planned.info.problem.objective.measures_gradient else "loss"
        self.metric, self.recorded = (
            (unknown, unknown) if None in optima else ("suboptimality", "loss")
        )
        self.optima = [0.0 if None in optima else optimum or 0.0 for optimum in optima]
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
            self._a_round[planned.label] = (
                one.H,
                self.runtime.execute("", [job])[0].totals.costs.map(
                    lambda total: total / job.lanes
                ),
            )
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

    def measure(
        self, planned: PlannedCell, hopeless_above: float, target: float = math.nan
    ) -> Candidate:
        """Tune the keys for the median, and then try the step's neighbours for the tail."""
        spec = planned.cell.spec
        name = planned.label, spec.H, spec.K
        known = self.measured.get(name)
        if not known or (not known.trials and known.value <= hopeless_above):
            self.watcher(
                Status("Searching", detail=f"{planned.label} with H = {spec.H}, K = {spec.K}")
            )
            known = known or self._tuned(planned)
            if known.value <= hopeless_above:
                known = self._best_near(known, _NOTCHES, self.trials)
        for trials in self._more_trials(self.trials):
            if known.trials < trials and known.low <= target < known.high:
                known = self._best_near(known, _CLOSER_NOTCHES, trials)
        self.measured[name] = known
        return known

    def confirm(
        self, planned: PlannedCell, values: dict[str, Any], target: float = math.nan
    ) -> Candidate:
        """Measure a setting on trials that no search has seen."""
        self.watcher(Status("Confirming on fresh trials"))
        for trials in self._more_trials(2 * self.trials):
            self.confirmations += 1
            (found,) = self._tails(planned, values, (1.0,), f"confirm {self.confirmations}", trials)
            if not found.low <= target < found.high:
                break
        return found

    @staticmethod
    def _more_trials(fewest: int) -> list[int]:
        return [
            factor * fewest
            for factor in _MORE_TRIALS
            if factor == 1 or factor * fewest <= _MOST_TRIALS
        ]

    def _tuned(self, planned: PlannedCell) -> Candidate:
        search = planned.cell.search
        assert search
        runs = search.budget if planned.scenario.objective.has_dear_lanes else _TUNING_RUNS
        asked = {
            "metric": self.recorded,
            "extra_metrics": (),
            "statistic": "median",
            "fewest_trials": 1,
        }
        asked |= {
            "trials": min(_TUNING_TRIALS, search.trials),
            "budget": planned.scenario.tune.budget or runs,
        }
        bare = {
            "trials": 1,
            "curve_points": 0,
            "curve_trials": 0,
            "every_gradient": False,
            "twins": False,
        }
        cell = _quick(planned).cell.model_copy(
            update={"search": search.model_copy(update=asked), **bare}
        )
        (done,) = tune_and_run([cell], self.runtime)
        assert done.tuning
        median = next(tried.score for tried in done.tuning.tried if tried.values == done.tuned)
        return Candidate(planned, done.tuned, median - float(np.mean(self.optima)))

    def _best_near(self, known: Candidate, notches: tuple[float, ...], trials: int) -> Candidate:
        found = self._tails(_quick(known.planned), known.values, notches, "search", trials)
        return replace(min(found, key=lambda each: each.value), planned=known.planned)

    def _tails(
        self,
        planned: PlannedCell,
        values: dict[str, Any],
        notches: tuple[float, ...],
        purpose: str,
        trials: int,
    ) -> list[Candidate]:
        """Return the quantile at each multiple of the step, over the trials of all instances."""
        cell, steps = planned.cell, tuple(values["step"] * notch for notch in notches)
        jobs = [
            Job(
                spec.with_values(values).model_copy(update={"metrics": ()}),
                info.description,
                f"{cell.seed}/{purpose}" + f" {instance}" * bool(instance),
                {"step": steps},
                range(-(-trials // len(cell.specs))),
                roles=(),
                scores_only=True,
            )
            for instance, (spec, info) in enumerate(zip(cell.specs, planned.infos, strict=True))
        ]
        outcomes = zip(self.runtime.execute("", jobs), self.optima, strict=True)
        errors = np.hstack(
            [outcome.final[self.recorded] - optimum for outcome, optimum in outcomes]
        )
        errors = np.maximum(errors, 0) if self.metric == "suboptimality" else errors
        return [
            Candidate(
                planned,
                values | {"step": step},
                **statistics.quantile(np.sort(own), self.delta),
                trials=len(own),
            )
            for step, own in zip(steps, errors, strict=True)
        ]


def _quick(planned: PlannedCell) -> PlannedCell:
    """Return it with the shortcuts that are exact in distribution. Confirmation never uses them."""
    return planned.with_specs(
        lambda spec: spec.model_copy(
            update={"problem": spec.problem.model_copy(update={"sampling": "fast"})}
        )
    )
