"""The high-probability bounds on Batched FL, held against a cell's trials."""

import math
from typing import Any

import numpy as np

from clients.noise import HEAVY_TAILED
from fedbatch.base import statistics
from fedbatch.base.numbers import short
from fedbatch.base.statistics import Values
from fedbatch.study.cells import curve_rounds
from fedbatch.study.planned import PlannedCell
from fedbatch.theory.convergence import Constants

_ROUNDING = 1 + 1e-12


def convergence_bounds(
    planned: PlannedCell,
    step: float,
    start: dict[str, float],
    final: dict[str, Values],
    curves: dict[str, Values],
) -> dict[str, Any]:
    """`fails` names the conditions that do not hold. `checks` has each bound that applies."""
    if fails := _failed_conditions(planned, step, final):
        return {"fails": fails, "checks": []}
    reference, spec, problem = planned.info.reference, planned.cell.spec, planned.cell.spec.problem
    assert reference.L and reference.row_sigma is not None
    batch = spec.minibatch_size(planned.info.M) or spec.H
    added = getattr(problem.noise, "sigma", 0.0)
    # Without added noise, each row of a sample is a sample of its own.
    rows = 1 if added or problem.batch_size == "full" else problem.batch_size
    constants = Constants(
        mu=reference.mu or 0.0,
        step=step,
        start=start.get("suboptimality", start["loss"]),  # losses on data are never negative
        sigma=added + reference.row_sigma,
        dim=planned.info.dim,
        H=batch * rows,
        samples=batch * rows / float(planned.info.weights @ planned.info.weights),
    )
    metric, updates = _bounded_metric(planned), spec.H // batch
    names = ["sharp"] if step > _ROUNDING / (2 * reference.L) else ["published", "sharp"]
    ordered, checks = np.sort(final[metric]), []
    for delta in planned.scenario.delta:
        measured = statistics.quantile(ordered, delta)["value"]
        for name in names:
            bound = getattr(constants, name)(spec.K * updates, delta)
            violations = int((ordered > bound * _ROUNDING + _floor(planned)).sum())
            slack = bound / measured if measured else math.inf
            checks.append(
                {
                    "bound": name,
                    "delta": delta,
                    "value": bound,
                    "quantile": measured,
                    "slack": slack,
                }
                | statistics.violation_rate(violations, len(ordered), delta)
            )
    curve = {}
    if curves:
        delta, rounds = (
            max(planned.scenario.delta),
            curve_rounds(spec.K, planned.cell.curve_points)[1:],
        )
        measured_curve = [
            statistics.quantile(row, delta)["value"] for row in np.sort(curves[metric][1:])
        ]
        curve = {"delta": delta, "round": rounds, "measured": measured_curve}
        curve |= {
            name: [getattr(constants, name)(k * updates, delta) for k in rounds] for name in names
        }
    if names == ["sharp"]:
        fails = [
            f"the published bound needs a step of at most 1/(2L) = {short(1 / (2 * reference.L))}"
        ]
    return {
        "fails": fails,
        "checks": checks,
        "metric": metric,
        "sigma": constants.sigma,
        "curve": curve,
    }


def _floor(planned: PlannedCell) -> float:
    """Without noise the bounds fall below what floating point can resolve."""
    return max(1e-14 * abs(planned.info.reference.optimum or 0), 1e-26)


def _bounded_metric(planned: PlannedCell) -> str:
    return "suboptimality" if planned.info.reference.mu else "mean_gradient_norm2"


def _failed_conditions(planned: PlannedCell, step: float, final: dict[str, Values]) -> list[str]:
    reference, spec, problem = planned.info.reference, planned.cell.spec, planned.cell.spec.problem
    batch = spec.minibatch_size(planned.info.M)
    if not batch and not spec.is_ideal:
        return ["the bounds need equal work by honest clients in every round"]
    if not batch or (batch != spec.H and not reference.mu):
        return ["the bounds are for Batched FL, and this is another algorithm"]
    if len(planned.infos) > 1:
        return ["the bounds are for one problem, and there are several instances"]
    if problem.population:
        return ["each trial has an objective of its own"]
    if not reference.L or (reference.optimum is None and not problem.data):
        return ["the objective's L or least value is not known"]
    conditions = {
        f"the step exceeds 1/L = {short(1 / reference.L)}": step > _ROUNDING / reference.L,
        "only some clients take part in a round": not spec.everyone,
        "shuffled rows are not independent samples": problem.is_shuffled,
        "the step is not constant": not spec.schedule.is_constant,
        "the output is not the last iterate": spec.output != "last",
        f"{problem.noise.kind} noise has heavy tails, so no σ exists": problem.noise.kind
        in HEAVY_TAILED,
        "least squares' sampling noise grows with x, so no σ exists": reference.row_sigma is None,
        "without PL the bound is on mean_gradient_norm2, which `step: theory` records on data": (
            _bounded_metric(planned) not in final
        ),
    }
    return [condition for condition, fails in conditions.items() if fails]
