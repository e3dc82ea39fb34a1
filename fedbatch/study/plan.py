"""Everything that can be checked and worked out before the first round."""

import hashlib
import json
from collections import Counter
from dataclasses import dataclass
from functools import cache
from typing import Any

from clients.data.files import DataError
from fedbatch.build import build_id
from fedbatch.scenario.methods import Method, TheoremStep, Tune
from fedbatch.scenario.schema import Scenario
from fedbatch.scenario.source import Source
from fedbatch.scenario.sweep import Point, sweep_points
from fedbatch.study.cells import Cell, Course
from fedbatch.study.cohorts import digest
from fedbatch.study.facts import Facts, learn_facts
from fedbatch.study.memory import require_memory
from fedbatch.study.tuning import STEPS_TRIED
from fedbatch.theory.prescriptions import Setting, prescribe, theory_rounds
from strategies import KINDS
from strategies.schedules import Schedule


@dataclass(frozen=True)
class Entry:
    """One row of the results to come."""

    label: str
    point: dict[str, Any]
    scenario: Scenario
    method: Method
    facts: Facts
    cell: Cell


@dataclass(frozen=True)
class Plan:
    source: Source
    resolved: dict[str, Any]
    entries: list[Entry]
    warnings: list[str]

    @property
    def cells(self) -> list[Cell]:
        return [entry.cell for entry in self.entries]

    @property
    def digests(self) -> dict[str, str]:
        return {path: d for cell in self.cells for path, d in cell.course.digests.items()}

    def fingerprint(self, runtime: str) -> str:
        """Equal for runs that write the same results."""
        text = json.dumps(
            [build_id(), runtime, self.resolved, self.digests], sort_keys=True, default=str
        )
        return hashlib.sha256(text.encode()).hexdigest()


def make_plan(source: Source) -> Plan:
    points, keys = sweep_points(source)
    _check_memory(points, dim=1)  # before the clients are built, which can take a while
    facts_of, digest_of = cache(learn_facts), cache(digest)
    entries, warnings = list[Entry](), list[str]()
    for point in points:
        problem = point.scenario.problem
        try:
            digests = {path: digest_of(path) for path in problem.files}
            entries += _entries(point, facts_of(problem, point.scenario.weights), digests, warnings)
        except DataError as error:
            key = error.key or next(iter(problem.files.values()), "data")
            raise point.source.error(key, str(error)) from None
    _check_memory(points, max(entry.facts.dim for entry in entries))
    warnings += [warning for entry in entries for warning in _warnings(entry)]
    return Plan(source, keys, entries, list(dict.fromkeys(warnings)))


def _entries(point: Point, facts: Facts, digests: dict[str, str], notes: list[str]) -> list[Entry]:
    source, scenario = point.source, point.scenario
    if scenario.K == "theory":
        if not facts.reference.L:
            raise source.error("K", "theory needs L, which is not known")
        K = theory_rounds(facts.reference, facts.M, scenario.T or 1)
        scenario = scenario.model_copy(update={"K": min(K, scenario.T or 1)})
        if K != scenario.K:
            notes.append(
                f"The theory asks for {K:,} rounds, more than T. K is cut to {scenario.T:,}."
            )
    problem, (H, K) = scenario.problem, scenario.budget
    if isinstance(scenario.x0, list) and len(scenario.x0) != facts.dim:
        last = ", the intercept last" if facts.preprocessing.get("intercept") else ""
        raise source.error("x0", f"has {len(scenario.x0)} numbers; the model has {facts.dim}{last}")
    entries = []
    for index, (label, method) in enumerate(zip(scenario.labels, scenario.strategies, strict=True)):
        per_round = KINDS[method.strategy](H=H, **method.options).samples_per_round
        rounds = H * K // per_round
        try:
            step, schedule, output = _step(method, scenario, facts, per_round, rounds)
        except ValueError as error:
            raise source.error(("strategies", index, "step"), str(error)) from None
        course = Course(
            problem=problem,
            digests=digests,
            weights=scenario.weights,
            x0=scenario.x0,
            kind=method.strategy,
            options=method.options,
            schedule=schedule,
            output=method.output or output,
            H=per_round,
            K=rounds,
        )
        needs_gradients = scenario.tuning_metric == "mean_gradient_norm2" or (
            method.step == "theory" and not facts.reference.mu
        )
        cell = Cell(
            course=course,
            step=step,
            trials=scenario.trials,
            seed=scenario.seed,
            curve_points=scenario.curve_points,
            curve_trials=scenario.trials_on_curves if scenario.curve_points else 0,
            every_gradient=needs_gradients or problem.data is None,
            twins=scenario.stability,
        )
        entries.append(Entry(label, point.values, scenario, method, facts, cell))
    return entries


def _step(
    method: Method, scenario: Scenario, facts: Facts, H: int, K: int
) -> tuple[float | Tune, Schedule, str]:
    """The step or how to tune it, the schedule, and the default output."""
    if isinstance(method.step, TheoremStep):
        return prescribe(method.step, Setting.of(scenario, facts, H, K))
    schedule = Schedule(**method.schedule.model_dump())
    if method.step == "tune":
        search = {"trials": scenario.tuning_trials, "metric": scenario.tuning_metric}
        return scenario.tune.model_copy(update=search), schedule, "last"
    if method.step != "theory":
        return float(method.step), schedule, "last"
    if not facts.reference.L:
        raise ValueError("theory needs L, which is not known")
    return 1 / (2 * facts.reference.L), schedule, "last"


def _check_memory(points: list[Point], dim: int) -> None:
    """In float64s: four metrics of each kept trial, a copy to sort, and the kernels' tiles."""
    needs = Counter(
        {"objective": 32 * 16 * dim, "trials": 3 * max(p.scenario.trials for p in points)}
    )
    for scenario in (point.scenario for point in points):
        cells, (H, K) = len(scenario.strategies), scenario.budget
        on_curves = min(scenario.trials, scenario.trials_on_curves)
        needs["trials"] += 4 * cells * scenario.trials
        needs["tune.trials"] += 4 * cells * STEPS_TRIED * scenario.tuning_trials
        needs["curve_points"] += 8 * cells * on_curves * min(scenario.curve_points, H * K)
        rows = 0 if scenario.batch_size == "full" else scenario.batch_size
        needs |= Counter(H=4 * H, batch_size=32 * 8 * rows)
    try:
        require_memory(8 * needs.total(), "this run", needs.most_common(1)[0][0])
    except DataError as error:
        raise points[0].source.error(error.key or "", str(error)) from None


def _warnings(entry: Entry) -> list[str]:
    scenario, course = entry.scenario, entry.cell.course
    T, used = scenario.T or scenario.budget[0] * scenario.budget[1], course.H * course.K
    leftover = f"{course.K} rounds of {course.H} samples leave {T - used} of T = {T} unused."
    return [*entry.facts.reference.warnings, *([leftover] if used < T else [])]
