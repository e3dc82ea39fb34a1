"""What a run spends, in all and to reach a target error."""

import math
from typing import Any

import numpy as np

from fedbatch.base import statistics
from fedbatch.base.statistics import Values
from fedbatch.study.cells import curve_rounds
from fedbatch.study.plan import PlannedCell


def spent(planned: PlannedCell, rounds: Any) -> dict[str, Any]:
    """By one trial in that many rounds, over all clients. `seconds` needs a cost model."""
    spec, described = planned.cell.spec, planned.info.description
    itemsize = int(described.get("itemsize", [8])[0])
    a_round = spec.strategy().message_bytes(planned.info.dim, itemsize)
    a_round = math.ceil(a_round) + 2 * itemsize * len(described.get("buffers", ()))
    samples, size, cost, M = (
        spec.H * rounds,
        a_round * rounds,
        planned.scenario.cost,
        spec.participants,
    )
    seconds = cost.seconds(rounds, samples, size) if cost else rounds * math.nan
    return {"rounds": rounds, "samples": M * samples, "bytes": M * size, "seconds": seconds}


def common_target(curves: list[Values]) -> float | None:
    """A round number that 95% of trials end below, of the strategies that made progress."""
    ends = [(np.quantile(c[-1], 0.95, method="inverted_cdf"), c[0].min()) for c in curves]
    worst = max((end for end, start in ends if end < start), default=0)
    if worst <= 0:
        return None
    unit = 10.0 ** math.floor(math.log10(worst))
    return float(f"{math.ceil(worst / unit) * unit:.1g}")


def to_target(planned: PlannedCell, curves: Values, target: float) -> dict[str, Any]:
    """Up to the first recorded round at or below the target. Never is +∞."""
    rounds = np.array(curve_rounds(planned.cell.spec.K, planned.cell.curve_points), dtype=float)
    reached = curves <= target
    needed = np.sort(np.where(reached.any(axis=0), rounds[reached.argmax(axis=0)], np.inf))

    def at(quantile: float) -> dict[str, Any]:
        with np.errstate(invalid="ignore"):
            costs = spent(planned, np.float64(quantile))
        never = {"seconds": math.inf} if quantile == math.inf and planned.scenario.cost else {}
        return costs | never

    return {
        "target": target,
        "trials": len(needed),
        "median": at(needed[(len(needed) - 1) // 2]),
        "tail": [
            {"delta": delta, **at(statistics.quantile(needed, delta)["value"])}
            for delta in planned.scenario.delta
        ],
    }
