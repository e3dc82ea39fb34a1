"""What a run spends, in all and to reach a target."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fedbatch.analysis.measured import MeasuredCell
from fedbatch.base import statistics
from fedbatch.experiment.planned import PlannedCell
from fedbatch.results.summary import CostToTarget, Target
from strategies.federation.costs import Costs


class Spent(NamedTuple):
    """What one trial spends over all clients, as numbers or as arrays along the rounds."""

    rounds: Any
    samples: Any
    bytes: Any
    seconds: Any
    """The modelled time, which is NaN without a cost model."""


def spent(planned: PlannedCell, costs: Costs) -> Spent:
    seconds = _tidy(costs.seconds) if planned.cell.spec.timing.cost else costs.rounds * math.nan
    sent = costs.bytes_up + costs.bytes_down
    return Spent(whole(costs.rounds), whole(costs.samples), whole(sent), seconds)


def _tidy(seconds: Any) -> Any:
    """Return times without the rounding error of their sums."""
    found = np.vectorize(lambda value: float(f"{value:.11g}"), [float])(seconds)
    return found if found.ndim else found.item()


def whole(counts: Any) -> Any:
    """Return counts as integers if they are. Means over trials may not be."""
    exact = np.all(np.isfinite(counts)) and np.all(np.round(counts) == counts)
    found = np.asarray(counts).astype(np.int64 if exact else float)
    return found if found.ndim else found.item()


def curve_costs(cell: MeasuredCell) -> Spent:
    """Return what the mean trial has spent at each recorded round, or else by each recorded time."""
    costs, spec = cell.curve_costs, cell.planned.cell.spec
    if spec.timing.is_open_ended and spec.timing.seconds:
        costs = replace(costs, seconds=np.array(cell.curve_rounds) / spec.K * spec.timing.seconds)
    return spent(cell.planned, costs)


def common_target(cells: list[MeasuredCell]) -> float | None:
    """Return a round value of the metric that 95% of trials reach, of each strategy that made progress.

    No trial has reached it at the start.
    """
    metric = cells[0].metric
    curves = [metric.error(cell.curves[metric.name]) for cell in cells]
    start = min(curve[0].min() for curve in curves)
    ends = [np.quantile(curve[-1], 0.95, method="inverted_cdf") for curve in curves]
    if not (worst := max((end for end in ends if end < start), default=0)):
        return None
    for digits in range(12):
        unit = 10.0 ** (math.floor(math.log10(abs(worst))) - digits)
        target = float(f"{metric.error(math.ceil(worst / unit) * unit):.14g}")
        if metric.error(target) < start:
            return target
    return None


def to_target(cell: MeasuredCell, target: float) -> Target:
    """Return the costs up to the first recorded round that is at least that good."""
    costs, metric = curve_costs(cell)._asdict(), cell.metric
    reached = metric.error(cell.curves[metric.name]) <= metric.error(target)
    needed = np.sort(np.where(reached.any(axis=0), reached.argmax(axis=0), np.inf))

    def at(point: float) -> dict[str, float]:
        if math.isfinite(point):
            return {name: values[int(point)] for name, values in costs.items()}
        return {name: point if np.isfinite(v[-1]) else math.nan for name, v in costs.items()}

    tail = [
        CostToTarget(delta=delta, **at(statistics.quantile(needed, delta).value))
        for delta in cell.planned.scenario.delta
    ]
    median = CostToTarget(**at(needed[(len(needed) - 1) // 2]))
    return Target(target=target, trials=len(needed), median=median, tail=tail)
