"""The high-probability bounds, checked against a cell's trials."""

import math

import numpy as np

from fedbatch.analysis.guarantees import ROUNDING, guarantees
from fedbatch.analysis.measured import MeasuredCell
from fedbatch.base.statistics import Values, quantile, violation_rate
from fedbatch.results.summary import (
    BELOW_ROUNDING,
    INFINITE,
    BoundCurve,
    ConvergenceBounds,
    QuantileCheck,
)
from fedbatch.tails.quadratic_form import Mixture

_LISTED_FIRST = ("published", "sharp")
"""The bounds whose checks come first. Readers of summary.json rely on that order."""


def convergence_bounds(cell: MeasuredCell, law: Mixture | str) -> ConvergenceBounds:
    deltas = cell.planned.scenario.delta
    rounds = cell.curve_rounds[1:] if cell.curves else [cell.planned.cell.spec.K]
    found = guarantees(cell.planned, cell.done.step, law, cell.cohort, rounds, deltas)
    if not found.bounds:
        return ConvergenceBounds(fails=found.fails, checks=[])
    metric = found.metric.name
    ordered = np.sort(cell.final[metric])
    checks = [
        _check(name, delta, float(values[-1, column]), ordered, cell.rounding)
        for column, delta in enumerate(deltas)
        for name, values in found.bounds.items()
    ]
    checks.sort(key=lambda check: check.bound not in _LISTED_FIRST)
    curve = BoundCurve()
    if cell.curves:
        curve.delta, curve.round = max(deltas), rounds
        curve.measured = [
            quantile(row, curve.delta).value for row in np.sort(cell.curves[metric][1:])
        ]
        for name, values in found.bounds.items():
            unknown = [math.nan] * (len(rounds) - len(values))
            setattr(curve, name, [*unknown, *values[:, deltas.index(curve.delta)]])
    return ConvergenceBounds(
        fails=found.fails, checks=checks, metric=metric, sigma=found.sigma, curve=curve
    )


def _check(name: str, delta: float, bound: float, ordered: Values, floor: float) -> QuantileCheck:
    measured = quantile(ordered, delta).value
    violations = int((ordered > bound * ROUNDING + floor).sum())
    check = QuantileCheck(
        bound=name,
        delta=delta,
        value=bound,
        quantile=measured,
        slack=bound / measured if measured else math.inf,
        violations=violations,
        **violation_rate(violations, len(ordered), delta)._asdict(),
    )
    if not bound < math.inf:
        return check.replace(verdict=INFINITE, slack=math.nan)
    if bound < floor and check.verdict != "refuted":  # as it comes to be without noise
        return check.replace(verdict=BELOW_ROUNDING, slack=math.nan)
    return check
