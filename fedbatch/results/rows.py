"""One cell's item of the summary's `results`."""

import math
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from clients.cohort import Cohort
from clients.requests import Evaluate
from fedbatch.results import statistics
from fedbatch.results.comparisons import Row
from fedbatch.results.costs import spent
from fedbatch.results.statistics import Values
from fedbatch.scenario.methods import Tune
from fedbatch.study.outcomes import Outcome
from fedbatch.study.plan import Entry
from fedbatch.theory.convergence import convergence_bounds
from fedbatch.theory.stability import stability_bounds
from strategies import KINDS


def cell_row(
    entry: Entry, outcome: Outcome, final: dict[str, Values], cohort: Callable[[], Cohort]
) -> Row:
    cell, course, reference = entry.cell, entry.cell.course, entry.facts.reference
    tune, strategy = entry.scenario.tune, course.strategy()
    metric = _ranking_metric(entry, final)
    start = {name: float(value) for name, value in with_excess(outcome["start"], entry).items()}
    described = {name: statistics.describe(v, entry.scenario.delta) for name, v in final.items()}
    if "test_accuracy" in final:
        described["test_accuracy"] = statistics.describe_from_below(
            final["test_accuracy"], entry.scenario.delta
        )
    if isinstance(tune.statistic, str):
        ranked_by = described[metric][tune.statistic]
    else:
        ranked_by = np.quantile(final[metric], tune.statistic, method="inverted_cdf")
    return {
        "strategy": course.kind if course.kind in KINDS else Path(course.kind).name,
        "label": entry.label,
        "point": entry.point,
        "M": entry.facts.M,
        "H": course.H,
        "K": course.K,
        "step": outcome["step"],
        "schedule": asdict(course.schedule),
        "output": course.output,
        "options": course.options,
        "trials": cell.trials,
        "diverged": int(np.isinf(final["loss"]).sum()),
        **spent(entry, course.K),
        "dim": entry.facts.dim,
        "optimum": reference.optimum,
        "least_risk": reference.risk,
        "L": reference.L,
        "mu": reference.mu,
        "minibatch_size": strategy.minibatch_size(entry.facts.M),
        "deterministic": course.problem.deterministic
        and course.kind in KINDS
        and not strategy.draws_clients
        and course.participants == entry.facts.M,
        "participants": course.participants,
        "by_client": with_excess(outcome["clients"], entry),
        "metric": metric,
        "statistic": tune.statistic,
        "score": ranked_by,
        "start": start[metric],
        "final": described,
        "bounds": convergence_bounds(
            entry, outcome["step"], start, final, with_excess(outcome["curves"], entry)
        ),
        "stability": stability_bounds(entry, outcome, start, final, cohort())
        if entry.scenario.population
        else None,
        "error": _error(entry, outcome, final, cohort),
        "tuning": _tuning(entry, cell.step, outcome, metric)
        if isinstance(cell.step, Tune)
        else None,
    }


def with_excess(metrics: dict[str, Values], entry: Entry) -> dict[str, Values]:
    """With the metrics that need the optimum, which the server does not know."""
    reference = entry.facts.reference
    if reference.optimum is not None and "loss" in metrics:
        metrics = {"suboptimality": np.maximum(metrics["loss"] - reference.optimum, 0), **metrics}
    if reference.risk is not None and "test_loss" in metrics:
        metrics = metrics | {"excess_risk": np.maximum(metrics["test_loss"] - reference.risk, 0)}
    if "test_error" in metrics:  # a diverged model is right about nothing
        metrics = metrics | {"test_accuracy": np.maximum(1 - metrics["test_error"], 0)}
    return metrics


def _ranking_metric(entry: Entry, final: dict[str, Values]) -> str:
    """What tuning aims at, as an excess over the optimum where that is known."""
    scenario = entry.scenario
    metric = scenario.tuning_metric.replace("test_accuracy", "test_error")
    if scenario.population and all(method.step != "tune" for method in scenario.strategies):
        metric = "test_loss"
    for plain, excess in (("loss", "suboptimality"), ("test_loss", "excess_risk")):
        if metric in (plain, excess):
            return excess if excess in final else plain
    return metric


def _error(
    entry: Entry, outcome: Outcome, final: dict[str, Values], cohort: Callable[[], Cohort]
) -> dict[str, float] | None:
    """The mean suboptimality, split into that of the mean model and what scatter adds to it."""
    facts, n = entry.facts, entry.cell.trials
    if facts.reference.optimum is None or n < 2 or not np.isfinite(final["loss"]).all():
        return None
    at_mean = Evaluate(outcome["sums"]["x"][None] / n, facts.weights)
    centre = cohort().answer(at_mean)["loss"][0] - facts.reference.optimum
    with np.errstate(all="ignore"):
        total = final["suboptimality"].mean()
        # The mean of n trials still carries 1/n of the scatter.
        variance = np.clip((total - centre) * n / (n - 1), 0, total)
        return {"bias": total - variance, "variance": variance}


def _tuning(entry: Entry, tune: Tune, outcome: Outcome, metric: str) -> dict[str, Any]:
    search = outcome["tuning"]
    scores = np.array(search["scores"])
    scores = with_excess({"loss": scores, "test_loss": scores}, entry).get(metric, scores)
    best = search["steps"].index(outcome["step"])
    # The share of the score that one notch of the fine grid is worth. A neighbour that diverges
    # says nothing about what lies between, so the loss is capped at a factor of two.
    worst = scores[max(best - 1, 0) : best + 2].max()
    resolution = min((worst - scores[best]) / abs(worst), 0.5) if 0 < abs(worst) < math.inf else 0.5
    runs = len(scores) * (tune.trials or 1)
    costs = {
        name: runs * cost
        for name, cost in spent(entry, entry.cell.course.K).items()
        if name in ("samples", "bytes")
    }
    return search | {
        "scores": scores,
        "resolution": resolution,
        "trials": tune.trials,
        **costs,
        "rounds": 2 * entry.cell.course.K,  # all the steps and trials of a grid share their rounds
    }
