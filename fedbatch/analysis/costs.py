"""What a run spends, in all and to reach a target."""

import math
from typing import Any

import numpy as np

from fedbatch.analysis.measured import Measured
from fedbatch.base import statistics
from fedbatch.experiment.cells import curve_rounds
from fedbatch.experiment.planned import PlannedCell
from strategies.federation.costs import Costs


def spent(planned: PlannedCell, rounds: Any, costs: Costs) -> dict[str, Any]:
    """Return what one trial spends in so many rounds, over all clients. `seconds` needs a cost model."""
    model = planned.scenario.cost
    seconds = (
        model.seconds(rounds, costs.slowest_samples, costs.link_bytes)
        if model
        else rounds * math.nan
    )
    counts = {"samples": costs.samples, "bytes": costs.bytes_up + costs.bytes_down}
    return {
        "rounds": rounds,
        **{name: whole(count) for name, count in counts.items()},
        "seconds": seconds,
    }


def whole(counts: Any) -> Any:
    """Return counts as integers if they are. Means over trials may not be."""
    exact = np.all(np.isfinite(counts)) and np.all(np.round(counts) == counts)
    return np.asarray(counts).astype(np.int64 if exact else float)[()]


def curve_costs(measured: Measured) -> dict[str, Any]:
    """Return what the mean trial has spent at each curve round."""
    cell = measured.planned.cell
    return spent(
        measured.planned,
        np.array(curve_rounds(cell.spec.K, cell.curve_points)),
        measured.curve_costs,
    )


def common_target(cells: list[Measured]) -> float | None:
    """Return a round number that 95% of trials get past, of the strategies that made progress.

    It is never one that they have at the start.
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


def to_target(measured: Measured, target: float) -> dict[str, Any]:
    """Return the costs up to the first recorded round that is at least that good. Never is +∞."""
    costs, metric = curve_costs(measured), measured.metric
    reached = metric.error(measured.curves[metric.name]) <= metric.error(target)
    needed = np.sort(np.where(reached.any(axis=0), reached.argmax(axis=0), np.inf))

    def at(point: float) -> dict[str, Any]:
        if math.isfinite(point):
            return {name: float(values[int(point)]) for name, values in costs.items()}
        return {
            name: point if np.isfinite(values[-1]) else math.nan for name, values in costs.items()
        }

    return {
        "target": target,
        "trials": len(needed),
        "median": at(needed[(len(needed) - 1) // 2]),
        "tail": [
            {"delta": delta, **at(statistics.quantile(needed, delta)["value"])}
            for delta in measured.planned.scenario.delta
        ],
    }
