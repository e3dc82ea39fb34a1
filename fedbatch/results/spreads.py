"""The results as rows of data, with the columns that come from single trials."""

import math
from typing import Any

import numpy as np

from fedbatch.base.statistics import Values
from fedbatch.results.data import ResultData
from fedbatch.results.summary import Row
from fedbatch.results.table import flat_row

TO_TARGET = "rounds_to_target"


def flat_rows(results: ResultData, target: float | None = None) -> list[dict[str, Any]]:
    """Return the lines of table.csv. Without a `target`, each row has the one of its run."""
    records, rounds = [], results.recorded_costs
    for cell, row in enumerate(results.rows):
        record, final = flat_row(row), results.finals[cell]
        record["std"] = _deviation(final[row.metric])
        record |= {f"{name}_std": _deviation(final[name]) for name in final if name in record}
        own = row.to_target.target if target is None and row.to_target else target
        if own is not None and (curves := results.trial_curves[cell].get(row.metric)) is not None:
            record |= _to_target(row, curves, rounds[cell]["round"].to_numpy(), own)
        records.append(record)
    return records


@np.errstate(all="ignore")
def _deviation(values: Values) -> float:
    return float(values.std(ddof=1)) if len(values) > 1 else math.nan


def _to_target(row: Row, curves: Values, rounds: Values, target: float) -> dict[str, float]:
    """Return the statistics of each trial's first recorded round at the target. Never is +∞."""
    there = curves >= target if row.higher_is_better else curves <= target
    needed = np.where(there.any(axis=0), rounds[there.argmax(axis=0)], np.inf)
    low, median, high = np.quantile(needed, [0.25, 0.5, 0.75], method="inverted_cdf").tolist()
    return {
        "target": target,
        "reached": float(np.isfinite(needed).mean()),
        TO_TARGET: median,
        f"{TO_TARGET}_low": low,
        f"{TO_TARGET}_high": high,
        f"{TO_TARGET}_mean": float(needed.mean()),
        f"{TO_TARGET}_std": _deviation(needed),
    }
