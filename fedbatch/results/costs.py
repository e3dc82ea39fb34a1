"""What a run spends, in all and to reach a target error."""

import math
from typing import Any

import numpy as np

from fedbatch.results import statistics
from fedbatch.results.statistics import Values
from fedbatch.study.cells import curve_rounds
from fedbatch.study.plan import Entry


def spent(entry: Entry, rounds: Any) -> dict[str, Any]:
    """By one trial in that many rounds, over all clients. `seconds` needs a cost model."""
    course, described = entry.cell.course, entry.facts.description
    itemsize = int(described.get("itemsize", [8])[0])
    a_round = course.strategy().message_bytes(entry.facts.dim, itemsize)
    a_round = math.ceil(a_round) + 2 * itemsize * len(described.get("buffers", ()))
    samples, size, cost, M = (
        course.H * rounds,
        a_round * rounds,
        entry.scenario.cost,
        course.participants,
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


def to_target(entry: Entry, curves: Values, target: float) -> dict[str, Any]:
    """Up to the first recorded round at or below the target. Never is +∞."""
    rounds = np.array(curve_rounds(entry.cell.course.K, entry.cell.curve_points), dtype=float)
    reached = curves <= target
    needed = np.sort(np.where(reached.any(axis=0), rounds[reached.argmax(axis=0)], np.inf))

    def at(quantile: float) -> dict[str, Any]:
        with np.errstate(invalid="ignore"):
            costs = spent(entry, np.float64(quantile))
        never = {"seconds": math.inf} if quantile == math.inf and entry.scenario.cost else {}
        return costs | never

    return {
        "target": target,
        "trials": len(needed),
        "median": at(needed[(len(needed) - 1) // 2]),
        "tail": [
            {"delta": delta, **at(statistics.quantile(needed, delta)["value"])}
            for delta in entry.scenario.delta
        ],
    }
