"""Measuring one setting: a strategy at some H and K."""

import math
import re
from dataclasses import replace
from typing import Any

import numpy as np

from fedbatch.analysis.costs import Spent, spent
from fedbatch.base.numbers import duration
from fedbatch.base.progress import Status, Watcher
from fedbatch.engine.jobs import Job
from fedbatch.experiment.cells import RunSpec
from fedbatch.experiment.planned import PlannedCell
from fedbatch.experiment.search_space import Axis, Search
from fedbatch.planner.quantiles import LEAST_TRIALS_DELTA, Candidate, Quantiles
from fedbatch.runtimes.local import LocalRuntime
from fedbatch.tails.exact_law import is_gaussian
from fedbatch.tuning.heat import Tried
from fedbatch.tuning.stages import tune
from fedbatch.tuning.tuner import Tuner
from strategies.federation.costs import Costs

_TUNING_RUNS = 2048
_SAMPLES_PRICED, _TRIALS_PRICED = 16, 8
_TAIL_OCTAVES = (-0.6, 0.3)
"""Where the best step for the tail is sought first, from the best for the median."""
_STEPS_BY_LAW, _STEPS_BY_SAMPLING = 20, 5
_MORE_TRIALS = (1, 4, 16, 64)
"""The multiples of the trials on which a quantile is measured while its interval holds the target."""
_MOST_TRIALS = 200_000


def resized(planned: PlannedCell, H: int, K: int) -> PlannedCell:
    return planned.with_specs(lambda spec: spec.model_copy(update={"H": H, "K": K}))


def shown_label(planned: PlannedCell) -> str:
    """Return the cell's label, with "tuned deadline" for the key and value "deadline tune"."""
    return re.sub(r"([^\s(]+) tune\b", r"tuned \1", planned.label)


class Evaluator:
    def __init__(self, planned: PlannedCell, delta: float, watcher: Watcher) -> None:
        self.delta, self.watcher = delta, watcher
        self.trials = max(math.ceil(20 / delta), 400) if delta >= LEAST_TRIALS_DELTA else 0
        self.runtime = LocalRuntime()
        self.quantiles = Quantiles(planned, delta, self.runtime)
        self.measured: dict[tuple[str, int, int, float | None], Candidate] = {}
        self.confirmations = 0
        self._distrusted: dict[str, Candidate] = {}
        self._a_round: dict[str, list[Costs]] = {}

    def costs(self, planned: PlannedCell) -> Spent:
        """Return what a setting would spend, from single rounds of two lengths. Costs grow evenly with H."""
        spec = planned.cell.spec
        if planned.label not in self._a_round:
            lengths = (_SAMPLES_PRICED, 2 * _SAMPLES_PRICED)
            specs = (resized(planned, H, 1).cell.spec for H in lengths)
            self._a_round[planned.label] = [self._mean_costs(planned, one, 1e-9) for one in specs]
        pairs = zip(*self._a_round[planned.label], strict=True)
        further = spec.H / _SAMPLES_PRICED - 1
        return spent(planned, Costs(*(spec.K * (a + further * (b - a)) for a, b in pairs)))

    def costs_of(self, setting: Candidate) -> Spent:
        """Return what a setting really spends, which depends on its run if its solver stops early."""
        planned = setting.planned.with_values(setting.values)
        return spent(planned, self._mean_costs(planned, planned.cell.spec, setting.values["step"]))

    def _mean_costs(self, planned: PlannedCell, spec: RunSpec, step: float) -> Costs:
        trials = range(1 if spec.problem.objective.traits.is_expensive else _TRIALS_PRICED)
        job = Job(spec, planned.info.description, "price", {"step": (step,)}, trials, roles=())
        return self.runtime.execute("", [job])[0].totals.costs.map(lambda total: total / job.lanes)

    def price(self, planned: PlannedCell) -> tuple[float, float]:
        """Return modelled time, or else rounds. Fewer samples break a tie."""
        costs = self.costs(planned)
        return costs.seconds if planned.scenario.cost else costs.rounds, costs.samples

    def measure(
        self, planned: PlannedCell, hopeless_above: float, target: float = math.nan
    ) -> Candidate:
        """Return the setting with its keys tuned for the median, and then its step for the quantile."""
        spec = planned.cell.spec
        name = planned.label, spec.H, spec.K, spec.timing.seconds
        failed = self._distrusted.get(planned.label)
        if failed and spec.K < 2 * failed.planned.cell.spec.K:  # it has too few draws as well
            return replace(failed, planned=planned)
        known = self.measured.get(name)
        if not known or (not known.means and known.value <= hopeless_above):
            seconds = spec.timing.seconds
            size = f"in {duration(seconds)}" if seconds else f"with H = {spec.H}, K = {spec.K}"
            self.watcher(Status("Searching", detail=f"{shown_label(planned)} {size}"))
            known = known or self._tuned(planned)
            if known.value <= hopeless_above:
                known = self._for_the_tail(known, self.trials)
        for trials in self._more_trials(self.trials):
            if 0 < known.trials < trials and known.low <= target < known.high:
                known = self._for_the_tail(known, trials)
        self.measured[name] = known
        return known

    def confirm(
        self,
        planned: PlannedCell,
        values: dict[str, Any],
        target: float = math.nan,
        rough: bool = False,
    ) -> Candidate:
        """Return the setting's quantile on trials that no search has seen."""
        self.watcher(Status("Confirming"))
        for trials in self._more_trials(2 * self.trials):
            self.confirmations += 1
            (found,) = self.quantiles.at(
                planned,
                values,
                [values["step"]],
                f"confirm {self.confirmations}",
                trials,
                rough and not trials,
            )
            if not (found.trials and found.low <= target < found.high):
                break
        if found.unknown and not rough:
            self._distrusted[planned.label] = found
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
        budget = planned.scenario.tune.budget or min(search.budget, _TUNING_RUNS)
        asked: dict[str, Any] = {"tuned_for": self.quantiles.recorded, "statistic": "median"}
        asked |= {"search": search.model_copy(update={"budget": budget})}
        cell = _quick(planned).cell.model_copy(update=asked)
        tuning = tune([cell], [[info.description for info in planned.infos]], self.runtime)[0]
        median = next(tried.score for tried in tuning.tried if tried.values == tuning.chosen)
        return Candidate(planned, tuning.chosen, median - float(np.mean(self.quantiles.optima)))

    def _for_the_tail(self, known: Candidate, trials: int) -> Candidate:
        """Return the setting at the step that wins a race for the least quantile."""
        quick, first, seen = _quick(known.planned), known.values["step"], dict[float, Candidate]()

        def measure(steps: list[float]) -> None:
            if steps := [step for step in steps if step not in seen]:
                found = self.quantiles.at(quick, known.values, steps, "search", trials, True)
                seen.update(zip(steps, found, strict=True))

        low, high = (first * 2**octaves for octaves in _TAIL_OCTAVES)
        axis = Axis(name="step", low=low, high=high, plain=first, beyond=4)
        if known.trials or (trials and not is_gaussian(quick.cell.spec)):
            means = "trials"
        else:
            measure([first])
            means = seen[first].means
        if (
            means == "trials"
        ):  # steps that run together share their noise, which is most of the work
            lower = axis.value(sum(axis.ends) / 2)
            between = axis.value((axis.place(lower) + axis.place(first)) / 2)
            axis = Axis(name="step", grid=(lower, between, first))
        budget = _STEPS_BY_LAW if means in ("exact", "chernoff") else _STEPS_BY_SAMPLING
        tuner = Tuner(Search(axes=[axis], trials=1, budget=budget), "")
        for stage in range(tuner.stages):
            for heat, candidates, _ in tuner.ask(stage):
                measure([each["step"] for each in candidates])
                heat.tell(Tried(each, seen[each["step"]].value, 1) for each in candidates)
        return replace(seen[tuner.best.values["step"]], planned=known.planned)


def _quick(planned: PlannedCell) -> PlannedCell:
    """Return the cell with fast sampling, which is exact in law. Confirmation never uses it."""
    return planned.with_specs(
        lambda spec: spec.model_copy(
            update={"problem": spec.problem.model_copy(update={"sampling": "fast"})}
        )
    )
