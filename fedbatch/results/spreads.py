"""The results as rows of data, with the columns that come from single trials."""

import math
from typing import Any

import numpy as np
import pandas as pd

from fedbatch.base.statistics import Values
from fedbatch.results.data import ResultData
from fedbatch.results.summary import Row
from fedbatch.results.table import flat_row

TO_TARGET = {"rounds_to_target": "round", "seconds_to_target": "seconds"}
"""The columns of what a target costs, each with its column of the curves."""


def flat_rows(results: ResultData, target: float | None = None) -> list[dict[str, Any]]:
    """Return the lines of table.csv. Without a `target`, each row has the one of its run."""
    records, costs = [], results.recorded_costs
    for cell, row in enumerate(results.rows):
        record, final = flat_row(row), results.finals[cell]
        record["std"] = _deviation(final[row.metric])
        record |= {f"{name}_std": _deviation(final[name]) for name in final if name in record}
        own = row.to_target.target if target is None and row.to_target else target
        if own is not None and (curves := results.trial_curves[cell].get(row.metric)) is not None:
            record |= _to_target(row, curves, costs[cell], own)
        records.append(record)
    return records


@np.errstate(all="ignore")
def _deviation(values: Values) -> float:
    return float(values.std(ddof=1)) if len(values) > 1 else math.nan


def _to_target(row: Row, curves: Values, costs: pd.DataFrame, target: float) -> dict[str, float]:
    """Return what trials spend until their first recorded round at the target. Never is +∞."""
    there = curves >= target if row.higher_is_better else curves <= target
    found = {"target": target, "reached": float(there.any(axis=0).mean())}
    for name, cost in TO_TARGET.items():
        if costs[cost].notna().all():
            needed = np.where(
                there.any(axis=0), costs[cost].to_numpy()[there.argmax(axis=0)], np.inf
            )
            low, median, high = np.quantile(
                needed, [0.25, 0.5, 0.75], method="inverted_cdf"
            ).tolist()
            found |= {name: median, f"{name}_low": low, f"{name}_high": high}
            found |= {f"{name}_mean": float(needed.mean()), f"{name}_std": _deviation(needed)}
    return found
