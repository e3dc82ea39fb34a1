"""The high-probability bounds, held against a cell's trials."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from clients.cohorts.cohort import Cohort
from fedbatch.analysis.guarantees import ROUNDING, guarantees
from fedbatch.analysis.measured import Measured
from fedbatch.base import statistics
from fedbatch.experiment.cells import curve_rounds
from fedbatch.results.summary import BELOW_ROUNDING, INFINITE
from fedbatch.tails.quadratic_form import Mixture

_RELEASED = ("published", "sharp")
"""Names the bounds whose checks come first, since readers of summary.json rely on that order."""


def convergence_bounds(
    measured: Measured, law: Mixture | str, cohort: Callable[[int], Cohort]
) -> dict[str, Any]:
    """Return the cell's `bounds` for the summary.

    `fails` names the conditions that do not hold. `checks` has each bound that applies.
    """
    planned, deltas = measured.planned, measured.planned.scenario.delta
    K = planned.cell.spec.K
    rounds = curve_rounds(K, planned.cell.curve_points)[1:] if measured.curves else [K]
    found = guarantees(planned, measured.done.step, law, cohort, rounds, deltas)
    if not found.bounds:
        return {"fails": found.fails, "checks": []}
    ordered = np.sort(measured.final[found.metric])
    checks = [
        _check(name, delta, float(values[-1, column]), ordered, measured.rounding)
        for column, delta in enumerate(deltas)
        for name, values in found.bounds.items()
    ]
    checks.sort(key=lambda check: check["bound"] not in _RELEASED)
    curve: dict[str, Any] = {}
    if measured.curves:
        delta, along = max(deltas), np.sort(measured.curves[found.metric][1:])
        curve = {"delta": delta, "round": rounds}
        curve["measured"] = [statistics.quantile(row, delta)["value"] for row in along]
        for name, values in found.bounds.items():
            curve[name] = [None] * (len(rounds) - len(values)) + [*values[:, deltas.index(delta)]]
    return {
        "fails": found.fails,
        "checks": checks,
        "metric": found.metric,
        "sigma": found.sigma,
        "curve": curve,
    }


def _check(
    name: str, delta: float, bound: float, ordered: statistics.Values, floor: float
) -> dict[str, Any]:
    quantile = statistics.quantile(ordered, delta)["value"]
    violations = int((ordered > bound * ROUNDING + floor).sum())
    check = {
        "bound": name,
        "delta": delta,
        "value": bound,
        "quantile": quantile,
        "slack": bound / quantile if quantile else math.inf,
    } | statistics.violation_rate(violations, len(ordered), delta)
    if not bound < math.inf:
        return check | {"verdict": INFINITE, "slack": math.nan}
    if bound < floor and check["verdict"] != "refuted":  # as it comes to be without noise
        return check | {"verdict": BELOW_ROUNDING, "slack": math.nan}
    return check
