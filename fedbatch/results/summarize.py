"""From a plan and its raw outcomes to `Results`."""

import math
import platform
from importlib import metadata
from itertools import combinations, groupby
from typing import Any

import numpy as np
import pandas as pd

from fedbatch.build import build_id
from fedbatch.results import statistics
from fedbatch.results.comparisons import Row, compare, score
from fedbatch.results.numbers import short, strict
from fedbatch.results.results import FORMAT, Results
from fedbatch.results.statistics import Values
from fedbatch.results.verdict import judge
from fedbatch.scenario.methods import Tune
from fedbatch.study.cells import curve_rounds
from fedbatch.study.plan import Entry, Plan
from fedbatch.study.trajectory import Outcome

_LIBRARIES = ("flwr", "numpy", "numba", "scipy")
_BAND = {"low": 0.05, "high": 0.95}
_CURVE_COLUMNS = [
    "cell",
    "label",
    "metric",
    "round",
    "samples",
    "bytes",
    "trials",
    "mean",
    "median",
    *_BAND,
]


def summarize(plan: Plan, outcomes: list[Outcome], run: dict[str, Any]) -> Results:
    """`run` holds the `runtime`, and whatever else the summary says about how it ran."""
    pairs = list(zip(plan.entries, outcomes, strict=True))
    finals = [
        _with_suboptimality({name: values[0] for name, values in outcome["final"].items()}, entry)
        for entry, outcome in pairs
    ]
    rows = [strict(_row(*pair, final)) for pair, final in zip(pairs, finals, strict=True)]
    comparisons, verdicts = [], []
    for _, group in groupby(range(len(rows)), key=lambda index: rows[index]["point"]):
        ranked = sorted(group, key=lambda index: score(rows[index]))
        metric = rows[ranked[0]]["metric"]
        here = [
            {"cells": [a, b], **compare(rows[a], rows[b], finals[a][metric], finals[b][metric])}
            for a, b in combinations(ranked, 2)
        ]
        comparisons += here
        verdicts.append(judge({index: rows[index] for index in sorted(ranked)}, here))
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
        "verdicts": verdicts,
        "results": rows,
        "comparisons": comparisons,
    }
    curves = [row for cell, pair in enumerate(pairs) for row in _curves(cell, *pair)]
    models = [{"x": outcome["model"], **entry.facts.preprocessing} for entry, outcome in pairs]
    return Results(strict(summary), pd.DataFrame(curves, columns=_CURVE_COLUMNS), finals, models)


def _measured(outcomes: list[Outcome]) -> dict[str, Any]:
    """On Flower: the median round of the final trials, which all cells shared."""
    traffic = max((outcome.get("traffic", []) for outcome in outcomes), key=len)
    if not traffic:
        return {}
    nodes, seconds, size = np.median(traffic, axis=0)
    return {"measured": {"nodes": int(nodes), "round_seconds": seconds, "round_bytes": int(size)}}


def _with_suboptimality(metrics: dict[str, Values], entry: Entry) -> dict[str, Values]:
    optimum = entry.facts.reference.optimum
    if optimum is None or not metrics:
        return metrics
    return {"suboptimality": np.maximum(metrics["loss"] - optimum, 0), **metrics}


def _costs(entry: Entry, rounds: int) -> dict[str, int]:
    """Of one trial, over all clients. A round sends each client a model and gets one back."""
    M, dim = entry.facts.M, entry.facts.dim
    return {"samples": M * entry.cell.course.H * rounds, "bytes": M * 2 * 8 * dim * rounds}


def _row(entry: Entry, outcome: Outcome, final: dict[str, Values]) -> Row:
    cell, course, reference = entry.cell, entry.cell.course, entry.facts.reference
    tune, strategy = entry.scenario.tune, course.strategy()
    metric = tune.metric
    if metric in ("loss", "suboptimality"):
        metric = "suboptimality" if "suboptimality" in final else "loss"
    described = {name: statistics.describe(v, entry.scenario.delta) for name, v in final.items()}
    if isinstance(tune.statistic, str):
        ranked_by = described[metric][tune.statistic]
    else:
        ranked_by = np.quantile(final[metric], tune.statistic, method="inverted_cdf")
    return {
        "strategy": course.kind,
        "label": entry.label,
        "point": entry.point,
        "M": entry.facts.M,
        "H": course.H,
        "K": course.K,
        "step": outcome["step"],
        "schedule": course.schedule.model_dump(),
        "options": course.options,
        "trials": cell.trials,
        "diverged": int(np.isinf(final["loss"]).sum()),
        "rounds": course.K,
        **_costs(entry, course.K),
        "dim": entry.facts.dim,
        "optimum": reference.optimum,
        "L": reference.L,
        "mu": reference.mu,
        "minibatch_size": strategy.minibatch_size(entry.facts.M),
        "deterministic": course.problem.deterministic and not strategy.draws_clients,
        "metric": metric,
        "statistic": tune.statistic,
        "score": ranked_by,
        "final": described,
        "tuning": _tuning(entry, cell.step, outcome, metric)
        if isinstance(cell.step, Tune)
        else None,
    }


def _tuning(entry: Entry, tune: Tune, outcome: Outcome, metric: str) -> dict[str, Any]:
    search = outcome["tuning"]
    scores = np.array(search["scores"])
    if metric == "suboptimality":
        scores = _with_suboptimality({"loss": scores}, entry)[metric]
    best = search["steps"].index(outcome["step"])
    # The share of the score that one notch of the fine grid is worth. A neighbour that diverges
    # says nothing about what lies between, so the loss is capped at a factor of two.
    worst = scores[max(best - 1, 0) : best + 2].max()
    resolution = min((worst - scores[best]) / abs(worst), 0.5) if 0 < abs(worst) < math.inf else 0.5
    runs = len(scores) * (tune.trials or 1)
    costs = {name: runs * cost for name, cost in _costs(entry, entry.cell.course.K).items()}
    return search | {
        "scores": scores,
        "resolution": resolution,
        "trials": tune.trials,
        "rounds": 2 * entry.cell.course.K,
        **costs,
    }


def _warnings(row: Row) -> list[str]:
    point = "".join(f", {key} = {value}" for key, value in row["point"].items())
    if row["tuning"] and row["tuning"]["on_edge"]:
        return [
            f"{row['label']}{point}: the best step, {short(row['step'])}, is on the edge of the "
            "tuning grid, so a better one may lie beyond. Try a number for `step`."
        ]
    return []


def _curves(cell: int, entry: Entry, outcome: Outcome) -> list[dict[str, Any]]:
    rounds = curve_rounds(entry.cell.course.K, entry.cell.curve_points)
    rows = []
    for metric, values in _with_suboptimality(outcome["curves"], entry).items():
        with np.errstate(over="ignore"):
            columns = {"mean": values.mean(axis=1), "median": np.median(values, axis=1)}
        for name, level in _BAND.items():
            columns[name] = np.quantile(values, level, axis=1, method="inverted_cdf")
        rows += [
            {"cell": cell, "label": entry.label, "metric": metric, "round": index}
            | _costs(entry, index)
            | {"trials": values.shape[1]}
            | {name: column[position] for name, column in columns.items()}
            for position, index in enumerate(rounds)
        ]
    return rows
