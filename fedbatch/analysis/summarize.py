"""From a plan and its raw outcomes to `ResultData`."""

import json
import platform
from functools import lru_cache, partial
from importlib import metadata
from itertools import combinations

import numpy as np

from clients.cohorts.cohort import Cohort
from fedbatch.analysis.comparisons import compare
from fedbatch.analysis.costs import common_target
from fedbatch.analysis.curves import curves_frame
from fedbatch.analysis.estimated_tails import add_estimates
from fedbatch.analysis.gains import gains_of
from fedbatch.analysis.measured import MeasuredCell
from fedbatch.analysis.overall import overall
from fedbatch.analysis.problems import problem_record
from fedbatch.analysis.rows import cell_row
from fedbatch.analysis.server_app import server_app_lines
from fedbatch.analysis.sites import attendance, notes_on_sites
from fedbatch.analysis.slopes import fit_slopes
from fedbatch.analysis.standing import Standing
from fedbatch.analysis.training import trains_faster
from fedbatch.analysis.verdict import judge
from fedbatch.base.build import build_id
from fedbatch.base.numbers import short
from fedbatch.base.progress import Watcher
from fedbatch.base.statistics import MISS
from fedbatch.engine.cache import Cache
from fedbatch.experiment.plan import Plan
from fedbatch.experiment.planned import PlannedCell
from fedbatch.experiment.problems.cohorts import verified_cohort
from fedbatch.metrics.metric import LOSS, SUBOPTIMALITY
from fedbatch.results.data import FORMAT, Cells, ResultData, SavedClients, StoredModel
from fedbatch.results.summary import Comparison, Row, Summary, Traffic, Verdict
from fedbatch.scenario.problem import Problem
from fedbatch.tuning.stages import CellOutcome

_LIBRARIES = ("flwr", "numpy", "numba", "scipy")
_version = lru_cache(metadata.version)  # each call parses the package's whole README


def summarize(
    plan: Plan,
    outcomes: list[CellOutcome],
    runtime: str,
    cache: Cache,
    watcher: Watcher,
    threads: int,
) -> ResultData:
    """Return the results of a plan, given each cell's outcome.

    `cache`, `watcher` and `threads` are for `rare_events`, which runs in this process on every
    runtime.
    """
    instances = max(len(done.outcomes) for done in outcomes)
    built, cells = plan.cohorts, []

    @lru_cache(maxsize=instances)
    def cohort_of(problem: Problem) -> Cohort:
        return built.get(problem) or verified_cohort(problem, plan.digests)

    for planned, done in zip(plan.planned_cells, outcomes, strict=True):
        for outcome in done.outcomes:
            outcome.require_defined(planned.metric)
        tuned = planned.with_values(done.tuned)
        cells.append(MeasuredCell(tuned, done, cohort_of))
    problems = {id(planned.info): planned for planned in plan.planned_cells}
    numbers = {key: place for place, key in enumerate(problems)}
    points: dict[int, list[int]] = {}
    for number, cell in enumerate(cells):
        points.setdefault(id(cell.planned.scenario), []).append(number)
    rows: dict[int, Row] = {}
    warnings, comparisons, judged, gains = list(plan.warnings), list[Comparison](), [], []
    # Each point gets its share of the level, so that no point has a false finding at that level.
    miss = MISS / len(points)
    for point in points.values():
        racing = {number: cells[number] for number in point if not cells[number].planned.baseline}
        scenario = cells[point[0]].planned.scenario
        target = scenario.target
        if target is None and scenario.curve_points:
            target = common_target(list(racing.values()))
        for number, cell in ((number, cells[number]) for number in point):
            rivals = [other for other in racing.values() if other is not cell]
            own = target if cell.metric == cells[point[0]].metric else None
            row = rows[number] = cell_row(
                cell, rivals, len(cells), numbers[id(cell.planned.info)], own
            )
            warnings += _warnings(row, cell.rounding)
            warnings += (
                add_estimates(row, cell, cache, watcher, threads) if number in racing else []
            )
        pairs, verdict, standing = _judged({number: rows[number] for number in racing}, cells, miss)
        comparisons += pairs
        judged.append((verdict, standing))
        baselines = [(rows[number], cells[number]) for number in point if number not in racing]
        gains.append(
            gains_of((standing.leader, cells[standing.first]), len(racing), baselines, miss)
        )
    count = sum(not cell.planned.baseline for cell in cells)
    versions = {name: _version(name) for name in _LIBRARIES}
    results, others = [rows[n] for n in range(count)], [rows[n] for n in range(count, len(cells))]
    headline, whole_verdict = overall(judged)
    summary = Summary(
        format=FORMAT,
        name=plan.source.name,
        runtime=runtime,
        secure_aggregation=plan.masked,
        attendance=attendance(plan.planned_cells),
        versions={"fedbatch": build_id(), "python": platform.python_version(), **versions},
        scenario=plan.resolved,
        files=plan.digests,
        notes=[*plan.notes, *notes_on_sites(cells)],
        warnings=warnings,
        headline=headline,
        verdict=whole_verdict,
        verdicts=[verdict for verdict, _ in judged],
        results=results,
        baselines=others,
        gains=list(filter(None, gains)),
        comparisons=comparisons,
        slopes=fit_slopes(results),
        problems=list(map(problem_record, problems.values())),
    )
    if traffic := max((done.outcome.traffic for done in outcomes), key=len):
        nodes, seconds, size = np.median(traffic, axis=0)
        summary.measured = Traffic(nodes=int(nodes), round_seconds=seconds, round_bytes=int(size))

    def arrays(own: list[MeasuredCell]) -> Cells:
        models = [stored_model(cell.planned, cell.done) for cell in own]
        return Cells(curves_frame(own), [c.final for c in own], models, [c.curves for c in own])

    return ResultData(summary, *arrays(cells[:count]), arrays(cells[count:]) if others else None)


def stored_model(planned: PlannedCell, outcome: CellOutcome) -> StoredModel:
    problem, prepared = planned.info.problem, planned.info.preparation
    objective = problem.objective.model_dump(mode="json") | {"problem_seed": problem.problem_seed}
    first = outcome.outcome.first
    model: StoredModel = {"x": first.x, "objective": json.dumps(objective)}
    if first.buffers is not None:
        model["buffers"] = first.buffers
    if (frozen := planned.info.reference.frozen) is not None and frozen.size:
        model["frozen"] = frozen
    if prepared:
        model["preprocessing"] = prepared.text
    if len(first.path):
        model["path"] = first.path
    algorithm = planned.cell.spec.algorithm()
    if algorithm.has_own_models and not planned.saves_own_models:
        model["x"] = first.x if algorithm.trains_whole_model else np.nan * first.x
        model["own_at_sites"] = "true"
    elif first.own:
        model["own"] = first.own.x
        if first.own.buffers is not None:
            model["own_buffers"] = first.own.buffers
        names = planned.info.names_or_numbers
        model["clients"] = json.dumps(SavedClients(names, algorithm.trains_whole_model)._asdict())
    return model


def _judged(
    rows: dict[int, Row], cells: list[MeasuredCell], miss: float
) -> tuple[list[Comparison], Verdict, Standing]:
    """Return the comparisons of one point's rows, which are by cell, its verdict and its ranking."""
    first, errors = cells[min(rows)], {}
    for number, row in rows.items():
        cell = cells[number]
        resolution = row.tuning.resolution if row.tuning else cell.planned.earlier_resolution
        errors[number] = cell.trial_errors(first.planned.metric, resolution)
    pairs = combinations(sorted(rows, key=lambda number: rows[number].rank), 2)
    comparisons = [compare(errors[a], errors[b], miss, (a, b)) for a, b in pairs]
    on_training = partial(trains_faster, cells, first.start[first.reported(LOSS).name], miss)
    standing = Standing(rows, comparisons, first.planned.scenario.budget[1])
    verdict = judge(standing, on_training)
    if not standing.leader.has_failed:
        verdict.server_app = server_app_lines(standing.leader, cells[standing.first].planned)
    return comparisons, verdict, standing


def _warnings(row: Row, rounding: float) -> list[str]:
    warnings = []
    if row.tuning and row.tuning.on_edge and not row.has_failed:
        warnings.append(
            f"{row.name}: the best step, {short(row.step)}, is on the edge of the tuning grid, "
            "so a better one may lie beyond. Give `step` a range."
        )
    if row.metric == SUBOPTIMALITY.name and not row.deterministic:
        size = abs(row.optimum)
        if size and row.ranked.median < rounding:
            warnings.append(
                f"{row.name}: the errors are lost in the rounding of a loss of size {short(size)}, "
                "so the trials' figures say little."
            )
    return warnings
