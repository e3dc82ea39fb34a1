"""The frame behind curves.csv."""

from typing import Any

import numpy as np
import pandas as pd

from fedbatch.analysis.costs import curve_costs
from fedbatch.base.statistics import Values
from fedbatch.study.cells import curve_rounds
from fedbatch.study.outcomes import Outcome
from fedbatch.study.plan import PlannedCell

_NAMES = ["cell", "label", "metric", "round", "samples", "bytes", "seconds", "trials"]
_STATISTICS = ["mean", "stderr", "median", "low", "high"]


def curves_frame(
    planned_cells: list[PlannedCell], outcomes: list[Outcome], curves: list[dict[str, Values]]
) -> pd.DataFrame:
    """`curves` holds each cell's metrics, as [rounds, trials]."""
    columns: dict[str, list[Any]] = {name: [] for name in _NAMES + _STATISTICS}
    for cell, (planned, metrics) in enumerate(zip(planned_cells, curves, strict=True)):
        rounds = np.array(curve_rounds(planned.cell.spec.K, planned.cell.curve_points))
        for metric, values in metrics.items():
            named = {"cell": cell, "label": planned.label, "metric": metric, "round": rounds}
            found = (
                named | curve_costs(planned, outcomes[cell]) | _statistics(np.sort(values, axis=1))
            )
            for name, column in columns.items():
                kind = object if isinstance(found[name], str) else None
                column.append(np.broadcast_to(np.asarray(found[name], kind), len(rounds)))
    return pd.DataFrame({name: np.concatenate(parts or [[]]) for name, parts in columns.items()})


def _statistics(ordered: Values) -> dict[str, Any]:
    n = ordered.shape[1]
    with np.errstate(all="ignore"):
        return {
            "trials": n,
            "mean": ordered.mean(axis=1),
            "stderr": ordered.std(axis=1) / np.sqrt(n - 1),
            "median": ordered[:, (n - 1) // 2] / 2 + ordered[:, n // 2] / 2,
            "low": ordered[:, (n - 1) // 20],
            "high": ordered[:, n - 1 - n // 20],
        }
