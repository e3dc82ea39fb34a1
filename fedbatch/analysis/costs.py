"""What a run spends, in all and to reach a target error."""

import math
from typing import Any

import numpy as np

from fedbatch.base import statistics
from fedbatch.base.statistics import Values
from fedbatch.study.cells import curve_rounds
from fedbatch.study.outcomes import Outcome
from fedbatch.study.plan import PlannedCell
from strategies.costs import Costs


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


def final_costs(outcome: Outcome) -> Costs:
    """Return the mean over the trials."""
    return outcome.totals.costs.map(lambda total: total / outcome.final["loss"].size)


def curve_costs(planned: PlannedCell, outcome: Outcome) -> dict[str, Any]:
    """Return what has been spent at each curve round, in the mean over the curves' trials."""
    rounds = np.array(curve_rounds(planned.cell.spec.K, planned.cell.curve_points))
    trials = outcome.curves["loss"].shape[1]
    return spent(planned, rounds, outcome.totals.curve_costs.map(lambda total: total / trials))


def common_target(curves: list[Values]) -> float | None:
    """A round number that 95% of trials end below, of the strategies that made progress."""
    ends = [(np.quantile(c[-1], 0.95, method="inverted_cdf"), c[0].min()) for c in curves]
    worst = max((end for end, start in ends if end < start), default=0)
    if worst <= 0:
        return None
    unit = 10.0 ** math.floor(math.log10(worst))
    return float(f"{math.ceil(worst / unit) * unit:.1g}")


def to_target(
    planned: PlannedCell, outcome: Outcome, curves: Values, target: float
) -> dict[str, Any]:
    """Return the costs up to the first recorded round at or below the target. Never is +∞."""
    costs, reached = curve_costs(planned, outcome), curves <= target
    needed = np.sort(np.where(reached.any(axis=0), reached.argmax(axis=0), np.inf))

    def at(point: float) -> dict[str, Any]:
        if math.isfinite(point):
            return {name: float(values[int(point)]) for name, values in costs.items()}
        return {name: point * float(values[-1]) for name, values in costs.items()}

    return {
        "target": target,
        "trials": len(needed),
        "median": at(needed[(len(needed) - 1) // 2]),
        "tail": [
            {"delta": delta, **at(statistics.quantile(needed, delta)["value"])}
            for delta in planned.scenario.delta
        ],
    }
