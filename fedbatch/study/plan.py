"""Everything that can be checked and worked out before the first round."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

from clients.data.files import DataError
from fedbatch.build import build_id
from fedbatch.scenario.methods import Method, Tune
from fedbatch.scenario.resolved import resolved
from fedbatch.scenario.schema import Scenario
from fedbatch.scenario.source import Source
from fedbatch.study.cells import Cell, Course
from fedbatch.study.cohorts import digest
from fedbatch.study.facts import Facts, learn_facts
from fedbatch.study.memory import require_memory
from fedbatch.study.tuning import STEPS_TRIED
from strategies import KINDS


@dataclass(frozen=True)
class Entry:
    """One row of the results to come."""

    label: str
    point: dict[str, Any]
    scenario: Scenario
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
        text = json.dumps([build_id(), runtime, self.resolved, self.digests], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()


def make_plan(source: Source) -> Plan:
    scenario = source.validate()
    try:
        entries = _entries(source, scenario)
        _check_memory(entries)
    except DataError as error:
        key = error.key or next(iter(scenario.problem.files.values()), "data")
        raise source.error(key, str(error)) from None
    warnings = [warning for entry in entries for warning in _warnings(entry)]
    return Plan(source, resolved(scenario), entries, list(dict.fromkeys(warnings)))


def _entries(source: Source, scenario: Scenario) -> list[Entry]:
    problem, (H, K) = scenario.problem, scenario.budget
    digests = {path: digest(path) for path in problem.files}
    facts = learn_facts(problem, scenario.weights)
    if isinstance(scenario.x0, list) and len(scenario.x0) != facts.dim:
        last = ", the intercept last" if facts.preprocessing.get("intercept") else ""
        raise source.error("x0", f"has {len(scenario.x0)} numbers; the model has {facts.dim}{last}")
    entries = []
    for index, (label, method) in enumerate(zip(scenario.labels, scenario.strategies, strict=True)):
        per_round = KINDS[method.strategy](H=H, **method.options).samples_per_round
        course = Course(
            problem=problem,
            digests=digests,
            weights=scenario.weights,
            x0=scenario.x0,
            kind=method.strategy,
            options=method.options,
            schedule=method.schedule,
            H=per_round,
            K=H * K // per_round,
        )
        if method.step == "theory" and not facts.reference.L:
            raise source.error(("strategies", index, "step"), "theory needs L, which is not known")
        cell = Cell(
            course=course,
            step=_step(method, scenario, facts),
            trials=scenario.trials,
            seed=scenario.seed,
            curve_points=scenario.curve_points,
            curve_trials=scenario.trials_on_curves if scenario.curve_points else 0,
        )
        entries.append(Entry(label, {}, scenario, facts, cell))
    return entries


def _step(method: Method, scenario: Scenario, facts: Facts) -> float | Tune:
    if method.step == "tune":
        return scenario.tune.model_copy(update={"trials": scenario.tuning_trials})
    if method.step == "theory":
        assert facts.reference.L
        return 1 / (2 * facts.reference.L)
    return float(method.step)


def _check_memory(entries: list[Entry]) -> None:
    """In float64s: four metrics of each kept trial, a copy to sort, and the kernels' tiles."""
    cells = [entry.cell for entry in entries]
    needs = {
        "trials": 4 * sum(cell.trials for cell in cells) + 3 * max(cell.trials for cell in cells),
        "tune.trials": sum(
            4 * STEPS_TRIED * (cell.step.trials or 1)
            for cell in cells
            if isinstance(cell.step, Tune)
        ),
        "curve_points": sum(
            8 * min(c.trials, c.curve_trials) * min(c.curve_points, c.course.K) for c in cells
        ),
        "H": max(4 * cell.course.H for cell in cells),
        "objective": max(32 * 16 * entry.facts.dim for entry in entries),
        "batch_size": max(
            32 * 8 * (0 if e.scenario.batch_size == "full" else e.scenario.batch_size)
            for e in entries
        ),
    }
    require_memory(8 * sum(needs.values()), "this run", max(needs, key=lambda key: needs[key]))


def _warnings(entry: Entry) -> list[str]:
    scenario, course = entry.scenario, entry.cell.course
    T, used = scenario.T or scenario.budget[0] * scenario.budget[1], course.H * course.K
    leftover = f"{course.K} rounds of {course.H} samples leave {T - used} of T = {T} unused."
    return [*entry.facts.reference.warnings, *([leftover] if used < T else [])]
