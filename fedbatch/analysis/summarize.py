"""From a plan and its raw outcomes to `ResultData`."""

import json
import platform
from functools import lru_cache, partial
from importlib import metadata
from itertools import combinations, groupby
from typing import Any

import numpy as np

from clients.cohorts.cohort import Cohort
from fedbatch.analysis.comparisons import compare
from fedbatch.analysis.costs import common_target, to_target
from fedbatch.analysis.curves import curves_frame
from fedbatch.analysis.estimated_tails import add_estimates
from fedbatch.analysis.measured import Measured
from fedbatch.analysis.overall import overall
from fedbatch.analysis.rows import cell_row
from fedbatch.analysis.slopes import fit_slopes
from fedbatch.analysis.standing import Standing
from fedbatch.analysis.training import trains_faster
from fedbatch.analysis.verdict import judge
from fedbatch.base.build import build_id
from fedbatch.base.numbers import number, short, strict
from fedbatch.base.progress import Watcher
from fedbatch.base.statistics import MISS
from fedbatch.engine.cache import Cache
from fedbatch.experiment.plan import Plan
from fedbatch.experiment.planned import PlannedCell
from fedbatch.experiment.problems.cohorts import verified_cohort
from fedbatch.experiment.problems.problem_info import ProblemInfo
from fedbatch.metrics.metric import LOSS
from fedbatch.results.data import FORMAT, ResultData, StoredModel
from fedbatch.results.ranking import has_failed, rank
from fedbatch.results.summary import Row, Verdict
from fedbatch.results.table import cell_name
from fedbatch.tuning.stages import CellOutcome

_LIBRARIES = ("flwr", "numpy", "numba", "scipy")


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
    cells = [Measured.of(*pair) for pair in zip(plan.planned_cells, outcomes, strict=True)]
    for cell in cells:
        for outcome in cell.done.outcomes:
            outcome.require_defined(cell.planned.metric)
    problems = {id(planned.info): planned.info for planned in plan.planned_cells}
    numbers = {key: place for place, key in enumerate(problems)}
    cohort_of = lru_cache(maxsize=max(cell.instances for cell in cells))(
        partial(verified_cohort, digests=plan.digests)
    )

    rows: list[Row] = []
    warnings = list(plan.warnings)
    points = [
        list(own) for _, own in groupby(range(len(cells)), key=lambda i: cells[i].planned.point)
    ]
    rivals = [[cells[j] for j in own if j != i] for own in points for i in own]
    for cell, others in zip(cells, rivals, strict=True):

        def cohort(instance: int, cell: Measured = cell) -> Cohort:
            return cohort_of(cell.planned.cell.specs[instance].problem)

        rows.append(
            strict(
                cell_row(cell, others, cohort, len(cells))
                | {"problem": numbers[id(cell.planned.info)]}
            )
        )
        warnings += _warnings(rows[-1], cell.rounding)
        warnings += add_estimates(rows[-1], cell, cohort, cache, watcher, threads)
    comparisons, verdicts = [], []
    for own in points:
        scenario = cells[own[0]].planned.scenario
        target = scenario.target
        if target is None and scenario.curve_points:
            target = common_target([cells[i] for i in own])
        for i in own:
            rows[i]["to_target"] = None if target is None else strict(to_target(cells[i], target))
        # Each point gets its share of the level, so that no point has a false winner at that level.
        here, verdict = _judged({i: (rows[i], cells[i]) for i in own}, MISS / len(points))
        comparisons += here
        verdicts.append(verdict)
    versions = {name: metadata.version(name) for name in _LIBRARIES}
    summary = {
        "format": FORMAT,
        "name": plan.source.name,
        "runtime": runtime,
        **_measured(outcomes),
        "versions": {"fedbatch": build_id(), "python": platform.python_version(), **versions},
        "scenario": plan.resolved,
        "files": plan.digests,
        "notes": plan.notes,
        "warnings": warnings,
        "verdict": overall(verdicts, rows, comparisons),
        "verdicts": verdicts,
        "results": rows,
        "comparisons": comparisons,
        "slopes": fit_slopes(rows),
        "problems": [_problem(info) for info in problems.values()],
    }
    models = [stored_model(cell.planned, cell.done) for cell in cells]
    return ResultData(strict(summary), curves_frame(cells), [cell.final for cell in cells], models)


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
    return model


def _problem(info: ProblemInfo) -> dict[str, Any]:
    found = {
        "minimizer": info.reference.minimizer if info.dim == 2 else None,
        **info.differences,
    }
    if info.problem.has_rows and not info.problem.population:
        told = info.description
        described = {
            "rows": told.rows,
            "test_rows": told.held_out.get("test"),
            "labels": told.labels,
        }
        found |= described | {
            "names": info.client_names,
            "classes": info.preparation and info.preparation.classes,
        }
    return found


def _judged(point: dict[int, tuple[Row, Measured]], miss: float) -> tuple[list[Any], Verdict]:
    """Return the comparisons of one point's cells, and its verdict."""
    rows = {cell: row for cell, (row, _) in point.items()}
    first = next(iter(point.values()))[1]
    scenario, ranked = first.planned.scenario, sorted(rows, key=lambda cell: rank(rows[cell]))

    def standing(cell: int) -> Standing:
        tuning, measured = rows[cell]["tuning"], point[cell][1]
        left_open = number(tuning["resolution"]) if tuning else measured.planned.earlier_resolution
        return measured.standing(first.planned.metric, left_open)

    def trains_better(cell: int, other: int) -> bool:
        ours, theirs = (point[each][1].standing(LOSS, 0.0) for each in (cell, other))
        return compare(ours, theirs, miss)["verdict"] == "clear"

    start = first.start[first.reported(LOSS).name]
    on_training = partial(trains_faster, is_clear=trains_better, start=start)
    standings = {cell: standing(cell) for cell in rows}
    comparisons: list[Any] = [
        {"cells": [a, b], **compare(standings[a], standings[b], miss)}
        for a, b in combinations(ranked, 2)
    ]
    return comparisons, judge(rows, comparisons, scenario.budget[1], on_training)


def _measured(outcomes: list[CellOutcome]) -> dict[str, Any]:
    """Return Flower's median round of the final trials, which all cells shared, if it ran them."""
    traffic = max((outcome.outcome.traffic for outcome in outcomes), key=len)
    if not traffic:
        return {}
    nodes, seconds, size = np.median(traffic, axis=0)
    return {"measured": {"nodes": int(nodes), "round_seconds": seconds, "round_bytes": int(size)}}


def _warnings(row: Row, rounding: float) -> list[str]:
    name, warnings = cell_name(row["label"], row["point"]), []
    if row["tuning"] and row["tuning"]["on_edge"] and not has_failed(row):
        warnings.append(
            f"{name}: the best step, {short(row['step'])}, is on the edge of the tuning grid, "
            "so a better one may lie beyond. Give `step` a range."
        )
    if row["metric"] == "suboptimality" and not row["deterministic"]:
        size = abs(number(row["optimum"]))
        if size and number(row["final"]["suboptimality"]["median"]) < rounding:
            warnings.append(
                f"{name}: the errors are lost in the rounding of a loss of size {short(size)}, "
                "so the trials' figures say little."
            )
    return warnings
