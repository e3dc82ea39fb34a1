"""One cell's item of the summary's `results`."""

import math
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from clients.cohort import Cohort
from clients.plugins import shown
from clients.requests import Evaluate
from fedbatch.analysis.convergence_checks import convergence_bounds
from fedbatch.analysis.costs import final_costs, spent, whole
from fedbatch.analysis.stability_checks import stability_bounds
from fedbatch.base import statistics
from fedbatch.base.statistics import Values
from fedbatch.results.summary import Row
from fedbatch.scenario.methods import Tune
from fedbatch.study.plan import PlannedCell
from fedbatch.study.stages import CellOutcome


def cell_row(
    planned: PlannedCell,
    outcome: CellOutcome,
    final: dict[str, Values],
    cohort: Callable[[], Cohort],
) -> Row:
    cell, spec, reference = planned.cell, planned.cell.spec, planned.info.reference
    tune, algorithm, costs = planned.scenario.tune, spec.algorithm(), final_costs(outcome.outcome)
    metric = _ranking_metric(planned, final)
    start = {
        name: float(value)
        for name, value in with_excess(outcome.outcome.first.start, planned).items()
    }
    described = {name: statistics.describe(v, planned.scenario.delta) for name, v in final.items()}
    if "test_accuracy" in final:
        described["test_accuracy"] = statistics.describe_from_below(
            final["test_accuracy"], planned.scenario.delta
        )
    if isinstance(tune.statistic, str):
        ranked_by = described[metric][tune.statistic]
    else:
        ranked_by = np.quantile(final[metric], tune.statistic, method="inverted_cdf")
    return {
        "strategy": Path(shown(spec.kind)).name,
        "label": planned.label,
        "point": planned.point,
        "M": planned.info.M,
        "H": spec.H,
        "K": spec.K,
        "step": outcome.step,
        "schedule": asdict(spec.schedule),
        "output": spec.output,
        "options": spec.options,
        "trials": cell.trials,
        "diverged": int(np.isinf(final["loss"]).sum()),
        **spent(planned, spec.K, costs),
        "bytes_up": whole(costs.bytes_up),
        "bytes_down": whole(costs.bytes_down),
        "dim": planned.info.dim,
        "optimum": reference.optimum,
        "least_risk": reference.risk,
        "L": reference.L,
        "mu": reference.mu,
        "minibatch_size": algorithm.minibatch_size(spec.H, planned.info.M),
        "deterministic": spec.problem.deterministic
        and algorithm.has("deterministic")
        and spec.participants == planned.info.M,
        "participants": spec.participants,
        "by_client": with_excess(outcome.outcome.first.by_client, planned),
        "metric": metric,
        "statistic": tune.statistic,
        "score": ranked_by,
        "start": start[metric],
        "final": described,
        "bounds": convergence_bounds(
            planned, outcome.step, start, final, with_excess(outcome.outcome.curves, planned)
        ),
        "stability": stability_bounds(planned, outcome, start, final, cohort())
        if planned.scenario.population
        else None,
        "error": _error(planned, outcome, final, cohort),
        "tuning": _tuning(planned, cell.step, outcome, metric)
        if isinstance(cell.step, Tune)
        else None,
    }


def with_excess(metrics: dict[str, Any], planned: PlannedCell) -> dict[str, Any]:
    """With the metrics that need the optimum, which the server does not know."""
    reference = planned.info.reference
    if reference.optimum is not None and "loss" in metrics:
        metrics = {"suboptimality": np.maximum(metrics["loss"] - reference.optimum, 0), **metrics}
    if reference.risk is not None and "test_loss" in metrics:
        metrics = metrics | {"excess_risk": np.maximum(metrics["test_loss"] - reference.risk, 0)}
    if "test_error" in metrics:  # a diverged model is right about nothing
        metrics = metrics | {"test_accuracy": np.maximum(1 - metrics["test_error"], 0)}
    return metrics


def _ranking_metric(planned: PlannedCell, final: dict[str, Values]) -> str:
    """What tuning aims at, as an excess over the optimum where that is known."""
    scenario = planned.scenario
    metric = scenario.tuning_metric.replace("test_accuracy", "test_error")
    if scenario.population and all(method.step != "tune" for method in scenario.strategies):
        metric = "test_loss"
    for plain, excess in (("loss", "suboptimality"), ("test_loss", "excess_risk")):
        if metric in (plain, excess):
            return excess if excess in final else plain
    return metric


def _error(
    planned: PlannedCell,
    outcome: CellOutcome,
    final: dict[str, Values],
    cohort: Callable[[], Cohort],
) -> dict[str, float] | None:
    """The mean suboptimality, split into that of the mean model and what scatter adds to it."""
    info, n = planned.info, planned.cell.trials
    if info.reference.optimum is None or n < 2 or not np.isfinite(final["loss"]).all():
        return None
    at_mean = Evaluate(outcome.outcome.totals.x[None] / n, info.weights)
    centre = cohort().evaluate(at_mean).loss[0] - info.reference.optimum
    with np.errstate(all="ignore"):
        total = final["suboptimality"].mean()
        # The mean of n trials still carries 1/n of the scatter.
        variance = np.clip((total - centre) * n / (n - 1), 0, total)
        return {"bias": total - variance, "variance": variance}


def _tuning(planned: PlannedCell, tune: Tune, outcome: CellOutcome, metric: str) -> dict[str, Any]:
    search: Any = outcome.tuning
    scores = np.array(search["scores"])
    scores = with_excess({"loss": scores, "test_loss": scores}, planned).get(metric, scores)
    best = search["steps"].index(outcome.step)
    # The share of the score that one notch of the fine grid is worth. A neighbour that diverges
    # says nothing about what lies between, so the loss is capped at a factor of two.
    worst = scores[max(best - 1, 0) : best + 2].max()
    resolution = min((worst - scores[best]) / abs(worst), 0.5) if 0 < abs(worst) < math.inf else 0.5
    runs = len(scores) * (tune.trials or 1)
    costs = {
        name: runs * cost
        for name, cost in spent(planned, planned.cell.spec.K, final_costs(outcome.outcome)).items()
        if name in ("samples", "bytes")
    }
    return search | {
        "scores": scores,
        "resolution": resolution,
        "trials": tune.trials,
        **costs,
        "rounds": 2 * planned.cell.spec.K,  # all the steps and trials of a grid share their rounds
    }
