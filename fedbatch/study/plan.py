"""Everything that can be checked and worked out before the first round."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from clients import plugins
from clients.data.files import digest
from clients.errors import DataError
from clients.memory import require_memory
from clients.schedules import Schedule
from clients.sections import KeyFault
from clients.user_code import digests_with_dependencies
from fedbatch.base.build import build_id
from fedbatch.base.files import relocated
from fedbatch.scenario.methods import Method, TheoremStep, Tune
from fedbatch.scenario.problem import Problem
from fedbatch.scenario.schema import Scenario
from fedbatch.scenario.source import Source
from fedbatch.scenario.sweep import Point, sweep_points
from fedbatch.study.cells import Cell, RunSpec, by_content, lane_width
from fedbatch.study.probe import probe
from fedbatch.study.problem_info import ProblemInfo, learn_problem
from fedbatch.study.tuning import STEPS_TRIED
from fedbatch.theory.prescriptions import StabilityConstants, prescribe, theory_rounds
from strategies.algorithm import Algorithm, Constants


@dataclass(frozen=True)
class PlannedCell:
    """One row of the results to come."""

    label: str
    point: dict[str, Any]
    scenario: Scenario
    method: Method
    info: ProblemInfo
    cell: Cell


@dataclass(frozen=True)
class Plan:
    source: Source
    resolved: dict[str, Any]
    planned_cells: list[PlannedCell]
    warnings: list[str]

    @property
    def cells(self) -> list[Cell]:
        return [planned.cell for planned in self.planned_cells]

    @property
    def digests(self) -> dict[str, str]:
        return {path: d for cell in self.cells for path, d in cell.spec.digests.items()}

    @property
    def notes(self) -> list[str]:
        """What was read from the data files, a line for each of the first few."""
        notes = list(
            dict.fromkeys(note for planned in self.planned_cells for note in planned.info.notes)
        )
        return notes if len(notes) <= 5 else [*notes[:4], f"Read {len(notes) - 4:,} more files."]

    @property
    def site_files(self) -> set[str]:
        return {path for cell in self.cells for own in cell.spec.problem.site_files for path in own}

    def fingerprint(self, runtime: str) -> str:
        """Return a hash that is equal for runs with the same results, wherever their files lie."""
        keys = relocated([self.resolved, self.digests], by_content(self.digests))
        text = json.dumps([build_id(), runtime, keys], sort_keys=True, default=str)
        return hashlib.sha256(text.encode()).hexdigest()


def make_plan(source: Source, learn: Callable[[Problem, str], ProblemInfo] = learn_problem) -> Plan:
    """`learn` gets a problem and its weighting. Where sites keep their data, it asks them."""
    points, keys = sweep_points(source)
    _check_memory(points)  # before the clients are built, which can take a while
    info_of = cache(learn)
    planned_cells, warnings = list[PlannedCell](), list[str]()
    for point in points:
        problem = point.scenario.problem
        try:
            with plugins.blaming(problem.files):
                info = info_of(problem, point.scenario.weights)
            planned_cells += _planned_cells(point, _with_budget(point, info, warnings), info)
        except DataError as error:
            key = error.key or next(
                iter(problem.files.values()), "data" if problem.data else "objective"
            )
            raise point.source.error(key, str(error)) from None
    warnings += [warning for planned in planned_cells for warning in _warnings(planned)]
    try:
        digests_with_dependencies(_plugin_files(planned_cells))
    except DataError as error:
        raise source.error("strategies", str(error)) from None
    return Plan(source, keys, planned_cells, list(dict.fromkeys(warnings)))


def _plugin_files(planned_cells: list[PlannedCell]) -> set[str]:
    """Return the Python files that the scenario itself names."""
    return {
        path for each in planned_cells for path in (*each.info.problem.files, *each.method.files)
    }


def _with_budget(point: Point, info: ProblemInfo, notes: list[str]) -> Scenario:
    """The scenario with numbers for H and K, which `epochs` and `theory` leave to the data."""
    scenario, T = point.scenario, point.scenario.T or 1
    if scenario.epochs:
        batches = (
            1
            if scenario.batch_size == "full"
            else info.description.rows.mean() / scenario.batch_size
        )
        H = max(round(scenario.epochs * batches), 1)
        return replace(point.source, data=point.source.data | {"H": H, "epochs": None}).validate()
    if scenario.K != "theory":
        return scenario
    if not info.reference.L:
        raise DataError("theory needs L, which is not known", "K")
    K = theory_rounds(info.reference.L, info.reference.mu, info.M, T)
    if K > T:
        notes.append(f"The theory asks for {K:,} rounds, more than T. K is cut to {T:,}.")
    return scenario.model_copy(update={"K": min(K, T)})


def _planned_cells(point: Point, scenario: Scenario, info: ProblemInfo) -> list[PlannedCell]:
    source, problem, (H, K) = point.source, info.problem, scenario.budget
    if isinstance(scenario.x0, list) and len(scenario.x0) != info.dim:
        last = ", the intercept last" if info.preparation and info.preparation.intercept else ""
        raise DataError(f"has {len(scenario.x0)} numbers; the model has {info.dim}{last}", "x0")
    tested = np.any(info.description.test_rows)
    if problem.data and problem.data.test and not tested:
        raise DataError("sets no row aside. Use a larger share.", "data.test")
    labelled = not info.preparation or info.preparation.classes
    if not {"test_loss": tested or problem.population, "test_accuracy": tested and labelled}.get(
        scenario.tuning_metric, True
    ):
        raise DataError(
            "is not measured here. It needs data.test, and accuracy needs classes.", "tune.metric"
        )
    planned_cells = []
    for index, (label, method) in enumerate(zip(scenario.labels, scenario.strategies, strict=True)):
        try:
            own = {file: digest(file) for file in method.files}
            with plugins.blaming(own):
                algorithm, options = _algorithm(method, scenario, info)
            digests = info.digests | digests_with_dependencies(own)
            # A few dozen lanes run at once, each with a few copies. Dear ones run one a thread.
            width = lane_width(algorithm, info.dim, info.M, scenario.participants(info.M), K)
            needed = (2 if problem.objective.one_lane_at_a_time else 32) * (
                12 * info.dim + 4 * width
            )
            require_memory(8 * needed, f"a model of {info.dim:,} numbers", "objective")
        except DataError as error:
            raise source.error(("strategies", index), str(error)) from None
        except KeyFault as error:
            raise source.error(("strategies", index, *error.path), str(error)) from None
        per_round = algorithm.samples_per_round(H)
        rounds = H * K // per_round
        try:
            step, schedule, output = _step(method, scenario, info, per_round, rounds)
        except ValueError as error:
            raise source.error(("strategies", index, "step"), str(error)) from None
        spec = RunSpec(
            problem=problem,
            digests=digests,
            weights=scenario.weights,
            x0=scenario.x0,
            kind=method.strategy,
            options=options,
            schedule=replace(schedule, warmup=algorithm.warmup),
            output=method.output or output,
            participants=scenario.participants(info.M),
            H=per_round,
            K=rounds,
        )
        needs_gradients = scenario.tuning_metric == "mean_gradient_norm2" or (
            method.step == "theory" and not info.reference.mu
        )
        cell = Cell(
            spec=spec,
            step=step,
            trials=scenario.trials,
            seed=scenario.seed,
            curve_points=scenario.curve_points,
            curve_trials=scenario.trials_on_curves if scenario.curve_points else 0,
            every_gradient=needs_gradients or not problem.has_rows,
            twins=scenario.stability,
        )
        if method.plugins and (fault := probe(spec, info.description)):
            raise source.error(("strategies", index), fault)
        planned_cells.append(PlannedCell(label, point.values, scenario, method, info, cell))
    return planned_cells


def _algorithm(
    method: Method, scenario: Scenario, info: ProblemInfo
) -> tuple[Algorithm, dict[str, Any]]:
    """Return the algorithm, and its keys with those that the problem settles."""
    blueprint, H = method.blueprint, scenario.budget[0]
    values = blueprint.checked()
    constants = Constants(info.reference.mu, scenario.objective.ridge)
    step = method.step if isinstance(method.step, float) else None
    values |= blueprint.build(values, H).for_problem(constants, step)
    shown = {} if method.plugins else method.written_out
    return blueprint.build(values, H), shown | blueprint.options(values)


def _step(
    method: Method, scenario: Scenario, info: ProblemInfo, H: int, K: int
) -> tuple[float | Tune, Schedule, str]:
    """The step or how to tune it, the schedule, and the default output."""
    if isinstance(method.step, TheoremStep):
        return prescribe(
            method.step.theorem, method.step.mu, stability_constants(scenario, info, H, K)
        )
    schedule = Schedule(**method.schedule.model_dump())
    if method.step == "tune":
        search = {"trials": scenario.tuning_trials, "metric": scenario.tuning_metric}
        return scenario.tune.model_copy(update=search), schedule, "last"
    if method.step != "theory":
        return float(method.step), schedule, "last"
    if not info.reference.L:
        raise ValueError("theory needs L, which is not known")
    return 1 / (2 * info.reference.L), schedule, "last"


def stability_constants(
    scenario: Scenario, info: ProblemInfo, H: int, K: int
) -> StabilityConstants:
    """Return a problem with a population in the stability paper's terms."""
    reference, drawn = info.reference, scenario.population
    assert drawn and reference.L
    rows = drawn.n if scenario.batch_size == "full" else scenario.batch_size
    best, start = reference.minimizer, np.array(scenario.x0 or 0.0)
    distance = None if best is None else float(np.linalg.norm(best - start))
    return StabilityConstants(
        drawn.n, info.M, H, K, rows, reference.L, reference.mu or 0, reference.risk, distance
    )


def _check_memory(points: list[Point]) -> None:
    """In float64s: four metrics of each kept trial, a copy to sort, and the kernels' tiles."""
    needs = Counter({"trials": 3 * max(p.scenario.trials for p in points)})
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


def _warnings(planned: PlannedCell) -> list[str]:
    scenario, spec = planned.scenario, planned.cell.spec
    T, used = scenario.T or scenario.budget[0] * scenario.budget[1], spec.H * spec.K
    leftover = f"{spec.K} rounds of {spec.H} samples leave {T - used} of T = {T} unused."
    return [*planned.info.warnings, *([leftover] if used < T else [])]
