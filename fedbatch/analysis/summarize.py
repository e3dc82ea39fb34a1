"""From a plan and its raw outcomes to `ResultData`."""

import json
import platform
from functools import lru_cache, partial
from importlib import metadata
from itertools import combinations, groupby
from typing import Any

import numpy as np

from fedbatch.analysis.comparisons import compare
from fedbatch.analysis.costs import common_target, to_target
from fedbatch.analysis.curves import curves_frame
from fedbatch.analysis.rows import cell_row, with_excess
from fedbatch.analysis.slopes import fit_slopes
from fedbatch.analysis.verdict import judge, overall
from fedbatch.base.build import build_id
from fedbatch.base.numbers import short, strict
from fedbatch.base.statistics import Values
from fedbatch.results.data import FORMAT, ResultData, StoredModel
from fedbatch.results.ranking import score
from fedbatch.results.summary import Row
from fedbatch.results.table import cell_name
from fedbatch.study.cohorts import verified_cohort
from fedbatch.study.plan import Plan, PlannedCell
from fedbatch.study.problem_info import ProblemInfo
from fedbatch.study.stages import CellOutcome

_LIBRARIES = ("flwr", "numpy", "numba", "scipy")


def summarize(plan: Plan, outcomes: list[CellOutcome], runtime: str) -> ResultData:
    pairs = list(zip(plan.planned_cells, outcomes, strict=True))
    finals = [
        with_excess({name: values[0] for name, values in outcome.outcome.final.items()}, planned)
        for planned, outcome in pairs
    ]
    curves = [with_excess(outcome.outcome.curves, planned) for planned, outcome in pairs]
    problems = {id(planned.info): planned.info for planned in plan.planned_cells}
    numbers = {key: number for number, key in enumerate(problems)}
    cohort_of = lru_cache(maxsize=1)(partial(verified_cohort, digests=plan.digests))
    rows = [
        strict(
            cell_row(planned, outcome, final, partial(cohort_of, planned.cell.spec.problem))
            | {"problem": numbers[id(planned.info)]}
        )
        for (planned, outcome), final in zip(pairs, finals, strict=True)
    ]
    comparisons, verdicts = [], []
    for _, group in groupby(range(len(rows)), key=lambda index: rows[index]["point"]):
        cells = list(group)
        here = _comparisons(cells, rows, finals)
        comparisons += here
        verdicts.append(
            judge(
                {cell: rows[cell] for cell in cells},
                here,
                plan.planned_cells[cells[0]].scenario.budget[1],
            )
        )
        errors = {cell: curves[cell][rows[cell]["metric"]] for cell in cells if curves[cell]}
        target = plan.planned_cells[cells[0]].scenario.target or common_target(
            list(errors.values())
        )
        for cell in cells:
            rows[cell]["to_target"] = (
                to_target(plan.planned_cells[cell], outcomes[cell].outcome, errors[cell], target)
                if target and cell in errors
                else None
            )
    versions = {name: metadata.version(name) for name in _LIBRARIES}
    summary = {
        "format": FORMAT,
        "name": plan.source.name,
        "runtime": runtime,
        **_measured(outcomes),
        "versions": {"fedbatch": build_id(), "python": platform.python_version(), **versions},
        "scenario": plan.resolved,
        "files": plan.digests,
        "warnings": plan.warnings + [warning for row in rows for warning in _warnings(row)],
        "verdict": overall(verdicts, rows),
        "verdicts": verdicts,
        "results": rows,
        "comparisons": comparisons,
        "slopes": fit_slopes(rows),
        "problems": [_problem(info) for info in problems.values()],
    }
    models = [stored_model(planned, outcome) for planned, outcome in pairs]
    return ResultData(
        strict(summary),
        curves_frame(plan.planned_cells, [each.outcome for each in outcomes], curves),
        finals,
        models,
    )


def stored_model(planned: PlannedCell, outcome: CellOutcome) -> StoredModel:
    problem, prepared = planned.info.problem, planned.info.preparation
    objective = problem.objective.model_dump(mode="json") | {"problem_seed": problem.problem_seed}
    first = outcome.outcome.first
    model: StoredModel = {"x": first.x, "objective": json.dumps(objective)}
    if first.buffers is not None:
        model["buffers"] = first.buffers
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
        described = {
            name: getattr(info.description, name) for name in ("rows", "test_rows", "labels")
        }
        found |= described | {
            "names": info.client_names,
            "classes": info.preparation and info.preparation.classes,
        }
    return found


def _comparisons(cells: list[int], rows: list[Row], finals: list[dict[str, Values]]) -> list[Row]:
    ranked = sorted(cells, key=lambda cell: score(rows[cell]))
    metric = rows[ranked[0]]["metric"]
    return [
        {"cells": [a, b], **compare(rows[a], rows[b], finals[a][metric], finals[b][metric])}
        for a, b in combinations(ranked, 2)
    ]


def _measured(outcomes: list[CellOutcome]) -> dict[str, Any]:
    """On Flower: the median round of the final trials, which all cells shared."""
    traffic = max((outcome.outcome.traffic for outcome in outcomes), key=len)
    if not traffic:
        return {}
    nodes, seconds, size = np.median(traffic, axis=0)
    return {"measured": {"nodes": int(nodes), "round_seconds": seconds, "round_bytes": int(size)}}


def _warnings(row: Row) -> list[str]:
    if row["tuning"] and row["tuning"]["on_edge"]:
        return [
            f"{cell_name(row['label'], row['point'])}: the best step, {short(row['step'])}, is on "
            "the edge of the tuning grid, so a better one may lie beyond. Try a number for `step`."
        ]
    return []
