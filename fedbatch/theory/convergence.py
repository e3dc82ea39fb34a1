"""The high-probability bounds on Batched FL, held against a cell's trials."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from clients.noise import HEAVY_TAILED
from fedbatch.results import statistics
from fedbatch.results.numbers import short
from fedbatch.results.statistics import Values
from fedbatch.study.cells import curve_rounds
from fedbatch.study.plan import Entry

_ROUNDING = 1 + 1e-12


@dataclass(frozen=True)
class Constants:
    mu: float
    """0 without PL. The bounds are then on the mean squared gradient, not on suboptimality."""
    step: float
    start: float
    """f(x₀) − inf f, or more."""
    sigma: float
    dim: int
    H: int
    samples: float
    """Behind one update: MH, or its equivalent under unequal weights."""

    def published(self, K: int, delta: float) -> float:
        """For steps up to 1/(2L)."""
        V = 3 * self.sigma**2 * math.log(2 * self.dim * K * self.H / delta) / self.samples
        if self.mu:
            return (1 - self.step * self.mu / 2) ** K * self.start + 4 * V / self.mu
        return 4 * self.start / (self.step * K) + 8 * V

    def sharp(self, K: int, delta: float) -> float:
        """For steps up to 1/L."""
        V = 3 * self.sigma**2 * math.log(2 * K / delta) / self.samples
        if self.mu:
            return max(1 - self.step * self.mu, 0) ** K * self.start + V / (2 * self.mu)
        return 2 * self.start / (self.step * K) + V


def convergence_bounds(
    entry: Entry,
    step: float,
    start: dict[str, float],
    final: dict[str, Values],
    curves: dict[str, Values],
) -> dict[str, Any]:
    """`fails` names the conditions that do not hold. `checks` has each bound that applies."""
    if fails := _failed_conditions(entry, step, final):
        return {"fails": fails, "checks": []}
    reference, course, problem = entry.facts.reference, entry.cell.course, entry.cell.course.problem
    assert reference.L and reference.row_sigma is not None
    batch = course.strategy().minibatch_size(entry.facts.M) or course.H
    added = getattr(problem.noise, "sigma", 0.0)
    # Without added noise, each row of a sample is a sample of its own.
    rows = 1 if added or problem.batch_size == "full" else problem.batch_size
    constants = Constants(
        mu=reference.mu or 0.0,
        step=step,
        start=start.get("suboptimality", start["loss"]),  # losses on data are never negative
        sigma=added + reference.row_sigma,
        dim=entry.facts.dim,
        H=batch * rows,
        samples=batch * rows / float(entry.facts.weights @ entry.facts.weights),
    )
    metric, updates = _bounded_metric(entry), course.H // batch
    names = ["sharp"] if step > _ROUNDING / (2 * reference.L) else ["published", "sharp"]
    ordered, checks = np.sort(final[metric]), []
    for delta in entry.scenario.delta:
        measured = statistics.quantile(ordered, delta)["value"]
        for name in names:
            bound = getattr(constants, name)(course.K * updates, delta)
            violations = int((ordered > bound * _ROUNDING + _floor(entry)).sum())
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
            max(entry.scenario.delta),
            curve_rounds(course.K, entry.cell.curve_points)[1:],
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


def _floor(entry: Entry) -> float:
    """Without noise the bounds fall below what floating point can resolve."""
    return max(1e-14 * abs(entry.facts.reference.optimum or 0), 1e-26)


def _bounded_metric(entry: Entry) -> str:
    return "suboptimality" if entry.facts.reference.mu else "mean_gradient_norm2"


def _failed_conditions(entry: Entry, step: float, final: dict[str, Values]) -> list[str]:
    reference, course, problem = entry.facts.reference, entry.cell.course, entry.cell.course.problem
    batch = course.strategy().minibatch_size(entry.facts.M)
    if not batch or (batch != course.H and not reference.mu):
        return ["the bounds are for Batched FL, and this is another algorithm"]
    if problem.population:
        return ["each trial has an objective of its own"]
    if not reference.L or (reference.optimum is None and not problem.data):
        return ["the objective's L or least value is not known"]
    conditions = {
        f"the step exceeds 1/L = {short(1 / reference.L)}": step > _ROUNDING / reference.L,
        "only some clients take part in a round": course.participants < entry.facts.M,
        "the step is not constant": course.schedule.kind != "constant",
        "the output is not the last iterate": course.output != "last",
        f"{problem.noise.kind} noise has heavy tails, so no σ exists": problem.noise.kind
        in HEAVY_TAILED,
        "least squares' sampling noise grows with x, so no σ exists": reference.row_sigma is None,
        "without PL the bound is on mean_gradient_norm2, which `step: theory` records on data": (
            _bounded_metric(entry) not in final
        ),
    }
    return [condition for condition, fails in conditions.items() if fails]
