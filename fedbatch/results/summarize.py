"""From a plan and its raw outcomes to `Results`."""

import platform
from functools import lru_cache, partial
from importlib import metadata
from itertools import combinations, groupby
from typing import Any

import numpy as np

from fedbatch.build import build_id
from fedbatch.models import stored_model
from fedbatch.results.comparisons import Row, compare, score
from fedbatch.results.costs import common_target, to_target
from fedbatch.results.curves import curves_frame
from fedbatch.results.numbers import short, strict
from fedbatch.results.results import FORMAT, Results
from fedbatch.results.rows import cell_row, with_excess
from fedbatch.results.slopes import fit_slopes
from fedbatch.results.statistics import Values
from fedbatch.results.table import cell_name
from fedbatch.results.verdict import judge, overall
from fedbatch.study.cohorts import verified_cohort
from fedbatch.study.facts import Facts
from fedbatch.study.outcomes import Outcome
from fedbatch.study.plan import Plan

_LIBRARIES = ("flwr", "numpy", "numba", "scipy")


def summarize(plan: Plan, outcomes: list[Outcome], run: dict[str, Any]) -> Results:
    """`run` holds the `runtime`, and whatever else the summary says about how it ran."""
    pairs = list(zip(plan.entries, outcomes, strict=True))
    finals = [
        with_excess({name: values[0] for name, values in outcome["final"].items()}, entry)
        for entry, outcome in pairs
    ]
    curves = [with_excess(outcome["curves"], entry) for entry, outcome in pairs]
    problems = {id(entry.facts): entry.facts for entry in plan.entries}
    numbers = {key: number for number, key in enumerate(problems)}
    cohort_of = lru_cache(maxsize=1)(partial(verified_cohort, digests=plan.digests))
    rows = [
        strict(
            cell_row(entry, outcome, final, partial(cohort_of, entry.cell.course.problem))
            | {"problem": numbers[id(entry.facts)]}
        )
        for (entry, outcome), final in zip(pairs, finals, strict=True)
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
                plan.entries[cells[0]].scenario.budget[1],
            )
        )
        errors = {cell: curves[cell][rows[cell]["metric"]] for cell in cells if curves[cell]}
        target = plan.entries[cells[0]].scenario.target or common_target(list(errors.values()))
        for cell in cells:
            rows[cell]["to_target"] = (
                to_target(plan.entries[cell], errors[cell], target)
                if target and cell in errors
                else None
            )
    versions = {name: metadata.version(name) for name in _LIBRARIES}
    summary = {
        "format": FORMAT,
        "name": plan.source.name,
        **run,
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
        "problems": [_problem(facts) for facts in problems.values()],
    }
    models = [stored_model(entry, outcome) for entry, outcome in pairs]
    return Results(strict(summary), curves_frame(plan.entries, curves), finals, models)


def _problem(facts: Facts) -> dict[str, Any]:
    found = {
        "minimizer": facts.reference.minimizer if facts.dim == 2 else None,
        **facts.differences,
    }
    if facts.problem.has_rows and not facts.problem.population:
        described = {
            name.removeprefix("each_"): facts.description.get(name)
            for name in ("rows", "each_test_rows", "each_labels")
        }
        found |= described | {
            "names": facts.client_names,
            "classes": facts.preparation and facts.preparation.classes,
        }
    return found


def _comparisons(cells: list[int], rows: list[Row], finals: list[dict[str, Values]]) -> list[Row]:
    ranked = sorted(cells, key=lambda cell: score(rows[cell]))
    metric = rows[ranked[0]]["metric"]
    return [
        {"cells": [a, b], **compare(rows[a], rows[b], finals[a][metric], finals[b][metric])}
        for a, b in combinations(ranked, 2)
    ]


def _measured(outcomes: list[Outcome]) -> dict[str, Any]:
    """On Flower: the median round of the final trials, which all cells shared."""
    traffic = max((outcome.get("traffic", []) for outcome in outcomes), key=len)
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
