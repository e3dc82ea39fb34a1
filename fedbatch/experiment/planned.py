"""The cells of one sweep point: each strategy with all that the problem settles."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clients.data.folds import ROWS_A_SITES_FOLD
from clients.protocol.replies import Description
from clients.protocol.schedules import Schedule
from clients.support import plugins
from clients.support.errors import DataError
from clients.support.files import digest
from clients.support.memory import require_memory
from clients.support.sections import KeyFault
from clients.support.user_code import digests_with_dependencies
from fedbatch.base.numbers import counted
from fedbatch.experiment.budgets import fitted, require_fit, with_values
from fedbatch.experiment.cells import Cell, RunSpec, Stopping, lane_width
from fedbatch.experiment.metric_choice import check_metrics, ranked_by, tuned_for
from fedbatch.experiment.probe import probe
from fedbatch.experiment.problems.problem_info import ProblemInfo
from fedbatch.experiment.rare_runs import require_estimable
from fedbatch.experiment.row_privacy import with_row_noise
from fedbatch.experiment.search import search_of
from fedbatch.experiment.search_space import Search
from fedbatch.experiment.setting import setting_of
from fedbatch.experiment.timing import Timing
from fedbatch.experiment.turn_search import turn_axis
from fedbatch.experiment.turn_size import with_turn_size
from fedbatch.metrics.metric import MEAN_GRADIENT_NORM, TEST_LOSS, Metric
from fedbatch.scenario.absence import absent_from
from fedbatch.scenario.budget import check_method, check_speed
from fedbatch.scenario.methods import Method
from fedbatch.scenario.schema import Scenario
from fedbatch.scenario.sweep import Point
from fedbatch.scenario.work import EvenWork
from fedbatch.theory.prescriptions import StabilityConstants, prescribe
from strategies.assembly import assemble


@dataclass(frozen=True)
class PlannedCell:
    """One row of the results to come."""

    label: str
    point: dict[str, Any]
    scenario: Scenario
    method: Method
    infos: list[ProblemInfo]
    """One for each instance."""
    cell: Cell
    has_own_loss: bool = False
    """Whether its training loss, or a rival's, is not that of one model on the global objective."""
    baseline: str = ""
    """Its kind, if it is a baseline and so runs in no race."""

    @property
    def info(self) -> ProblemInfo:
        return self.infos[0]

    @property
    def metric(self) -> Metric:
        return self.cell.metric

    @property
    def earlier_resolution(self) -> float:
        """What the tuning of an earlier run left open, if the scenario says so, or else 0."""
        given = self.scenario.tune.resolution
        return given[self.scenario.labels.index(self.label)] if given and not self.baseline else 0.0

    def least(self, metric: Metric, instance: int = 0) -> float | None:
        """Return the metric's least value, if it is known. Clients' own models can go below the optimum."""
        return None if self.has_own_loss else self.infos[instance].least(metric)

    @property
    def saves_own_models(self) -> bool:
        """Whether the results get each client's model. What a real site trained alone is its own."""
        spec = self.cell.spec
        stays = spec.masked or (self.baseline and spec.keeps_rows)
        return spec.algorithm().has_own_models and not stays

    @property
    def present_at_the_end(self) -> Any:
        """Whether each client is there for the final evaluation."""
        spec = self.cell.spec
        return ~np.isin(range(self.info.M), absent_from(spec.absent, 0, spec.K + 1))

    def with_specs(self, change: Any) -> "PlannedCell":
        return replace(self, cell=self.cell.with_specs(change))

    def with_values(self, values: dict[str, Any]) -> "PlannedCell":
        return replace(self, cell=with_values(self.cell, values, self.info.description))


def plan_cells(point: Point, scenario: Scenario, infos: list[ProblemInfo]) -> list[PlannedCell]:
    for info in infos:
        _check_start(scenario, info)
        _check_held_out(info)
        _check_lists(scenario, info.M)
    check_metrics(scenario, infos[0].description)
    planned = []
    for index, (label, method) in enumerate(zip(scenario.labels, scenario.strategies, strict=True)):
        cell = planned_cell(point, ("strategies", index), method, scenario, infos)
        if scenario.rare_events:
            require_estimable(cell.spec, infos[0].M, "rare_events")
        planned.append(PlannedCell(label, point.values, scenario, method, infos, cell))
    try:
        check_speed(scenario)
    except KeyFault as error:
        raise DataError(str(error), "speed") from None
    has_own = any(each.cell.spec.algorithm().has_own_models for each in planned)
    if has_own and scenario.shares_held_out_file and (column := infos[0].site_column):
        raise DataError(
            f"one held-out file would score each site's own model on other sites' rows, whatever its column "
            f"{column!r} says. Give each site a file, or put the training rows into one table, split by that column.",
            "data",
        )
    return [replace(each, has_own_loss=has_own) for each in planned]


def planned_cell(
    point: Point,
    place: tuple[str, int],
    method: Method,
    scenario: Scenario,
    infos: list[ProblemInfo],
) -> Cell:
    """Return a method's cell. A fault is reported at its `place` in the scenario."""
    measuring = digests_with_dependencies(scenario.metric_files)
    try:
        own = {file: digest(file) for file in method.files}
        for reference in method.plugins:  # a file that cannot run gets its message here
            plugins.load(reference)
        with plugins.blaming(own):
            cell = _cell(method, scenario, infos, measuring | digests_with_dependencies(own))
        if method.plugins and (fault := probe(cell.spec, infos[0].description)):
            raise DataError(fault)
    except DataError as error:
        raise point.source.error(place, str(error)) from None
    except KeyFault as error:
        raise point.source.error((*place, *error.path), str(error)) from None
    return cell


def _cell(
    method: Method, scenario: Scenario, infos: list[ProblemInfo], digests: dict[str, str]
) -> Cell:
    info, (H, K) = infos[0], scenario.budget
    algorithm = method.assembly.algorithm
    check_method(scenario, method)
    participants = scenario.participants(info.M)
    # A few dozen lanes run at once, each with a few copies. Expensive ones run one a thread.
    lane = 12 * info.dim + 4 * lane_width(algorithm, info.description, participants, K)
    lanes = 2 if scenario.objective.traits.is_expensive or algorithm.has_own_models else 32
    require_memory(8 * lanes * lane, f"a model of {info.dim:,} numbers", "objective")
    if method.sets_samples:
        H = per_round = method.H if isinstance(method.H, int) else H
    else:
        per_round = algorithm.samples_per_round(H, math.inf if scenario.seconds else H * K)
        K = max(H * K // per_round, 1)
    step, schedule, output = _step(method, scenario, infos, per_round, K)
    spec = RunSpec(
        problem=info.problem,
        digests=info.digests | digests,
        weights=scenario.weights,
        x0=scenario.x0,
        kind=method.strategy,
        given=method.options,
        schedule=replace(schedule, warmup=algorithm.warmup),
        output=method.output or output,
        participants=participants,
        H=per_round,
        K=K,
        metrics=scenario.extra_metrics,
        participation=scenario.participation,
        client_sampling=scenario.client_sampling,
        dropout=scenario.dropout,
        work=EvenWork() if algorithm.round_scheduler.fixed_seconds else scenario.work,
        timing=_timing(method, scenario),
        fault=scenario.faulty if scenario.faulty and scenario.faulty.count else None,
        stopping=_stopping(scenario, info.description) if method.output == "best" else None,
        everyone=not algorithm.sampler and scenario.has_everyone(info.M),
    )
    if spec.timing.is_watched:
        spec = with_turn_size(spec, info.description)
    turn = turn_axis(
        method,
        spec,
        info.description,
        H if scenario.gives_H or (scenario.T and scenario.K) else None,
    )
    spec = fitted(spec.with_values({turn.name: turn.plain} if turn else {}), info.description)
    H = spec.H if method.sets_samples else H
    fixed = None if method.is_tuned or not isinstance(method.step, float) else method.step
    spec = spec.with_values(algorithm.settled(setting_of(spec, info, H, fixed)))
    for each in infos if spec.timing.is_watched or method.sets_samples else ():
        require_fit(spec.model_copy(update={"problem": each.problem}), each.description)
    search = search_of(method, scenario, info.description, turn)
    if search and (spec.timing.is_watched or turn):
        _check_candidates(spec, search, info, H)
    needs_gradients = scenario.metric == MEAN_GRADIENT_NORM or (
        method.step == "theory" and not info.reference.mu
    )
    if algorithm.has_own_models and scenario.metric.needs_one_model:
        raise KeyFault(
            (),
            f"gives each client a model of its own, and {scenario.metric.name} is for one that all share. "
            "Set tune.metric: loss.",
        )
    return Cell(
        specs=with_row_noise(
            [spec.model_copy(update={"problem": each.problem}) for each in infos], infos
        ),
        step=step,
        search=search,
        tuned_for=tuned_for(scenario, info.description),
        metric=ranked_by(scenario, info.description),
        statistic=scenario.statistic,
        trials=scenario.trials,
        seed=scenario.seed,
        curve_points=scenario.curve_points,
        curve_trials=-(-scenario.trials_on_curves // len(infos)) if scenario.curve_points else 0,
        every_gradient=(needs_gradients or not scenario.has_rows)
        and not (algorithm.has_own_models or scenario.seconds),
        twins=scenario.stability,
    )


def _check_candidates(spec: RunSpec, search: Search, info: ProblemInfo, H: int) -> None:
    """Refuse a search that could reach a run which would be refused, or which has another ε."""

    def turns(run: RunSpec) -> Any:
        counts = run.counts(info.description)
        return run.H, run.K, run.timing.is_open_ended, None if counts is None else counts.tolist()

    for axis in (axis for axis in search.axes if axis.name not in ("step", "schedule")):
        for value in axis.grid or map(axis.value, axis.ends):
            run = fitted(spec.with_values({axis.name: value}), info.description)
            if spec.algorithm().is_private and turns(run) != turns(spec):
                raise KeyFault(
                    axis.name, "cannot be tuned under privacy, whose ε depends on it. Sweep it."
                )
            require_fit(run, info.description)
            if axis.name in run.algorithm().round_scheduler.own_keys:
                given = assemble(run.kind, run.given).algorithm.with_values({axis.name: value})
                given.settled(setting_of(run, info, H, None))


def _timing(method: Method, scenario: Scenario) -> Timing:
    has_spells = scenario.availability.online_share < 1
    is_redrawn = scenario.speed.is_random or not (
        scenario.work == EvenWork() or scenario.work.listed
    )
    return Timing(
        cost=scenario.cost,
        speed=scenario.speed,
        availability=scenario.availability,
        seconds=scenario.seconds,
        T=scenario.T if method.spends_T else None,
        is_watched=bool(scenario.seconds or has_spells or method.scheduler.traits.added_by),
        instances_differ=scenario.instances > 1 and is_redrawn,
    )


def _stopping(scenario: Scenario, described: Description) -> Stopping:
    if "validation" not in described.held_out:
        lack = (
            "the clients have too few rows to set some aside"
            if described.held_out
            else "no rows are held out"
        )
        raise KeyFault(
            "output",
            f"best stops on validation rows, and {lack}. Give data.validation, or use last.",
        )
    metric = tuned_for(scenario, described)
    points = scenario.curve_points or Scenario.model_fields["curve_points"].default
    return Stopping(metric if metric.is_held_out else TEST_LOSS.on("validation"), points)


def _step(
    method: Method, scenario: Scenario, infos: list[ProblemInfo], H: int, K: int
) -> tuple[float | None, Schedule, str]:
    """Return the step unless it is tuned, the schedule, and the default output."""
    if asked := method.theorem:
        try:
            return prescribe(asked.theorem, asked.mu, stability_constants(scenario, infos[0], H, K))
        except ValueError as error:
            raise KeyFault("step", str(error)) from None
    schedule = Schedule(**method.schedules[0].model_dump())
    if method.step != "theory":
        return method.step if isinstance(method.step, float) else None, schedule, "last"
    if not all(info.reference.L for info in infos):
        raise KeyFault("step", "theory needs L, which is not known")
    return 1 / (2 * max(info.reference.L or 0 for info in infos)), schedule, "last"


@np.errstate(over="ignore")  # a start far away is infinitely far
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


def _check_start(scenario: Scenario, info: ProblemInfo) -> None:
    if isinstance(scenario.x0, list) and len(scenario.x0) != info.dim:
        last = ", the intercept last" if info.preparation and info.preparation.intercept else ""
        raise DataError(f"has {len(scenario.x0)} numbers; the model has {info.dim}{last}", "x0")


def _check_lists(scenario: Scenario, M: int) -> None:
    if (listed := len(scenario.speed.listed)) not in (0, M):
        raise DataError(f"lists {counted(listed, 'speed')}, and there are {M:,} clients", "speed")
    if (listed := len(scenario.work.listed)) not in (0, M):
        raise DataError(f"lists {listed:,} sample counts, and there are {M:,} clients", "work")


def _check_held_out(info: ProblemInfo) -> None:
    for role, rows in info.description.held_out.items():
        if not rows.any():
            at_sites = role == "validation" and (info.problem.site_files or not info.problem.data)
            cause = f", since a site takes {ROWS_A_SITES_FOLD} or none" if at_sites else ""
            raise DataError(f"sets no row aside{cause}. Use a larger share.", f"data.{role}")
        if not rows[info.weights > 0].any():
            raise DataError(f"the honest clients have no {role} rows", "faulty")
