"""The frame behind curves.csv."""

from typing import Any

import numpy as np
import pandas as pd

from fedbatch.analysis.costs import curve_costs
from fedbatch.analysis.measured import MeasuredCell
from fedbatch.base.statistics import Values, median, standard_error

_NAMES = ["cell", "label", "metric", "round", "samples", "bytes", "seconds", "trials"]
_STATISTICS = ["mean", "stderr", "median", "low", "high"]


def curves_frame(cells: list[MeasuredCell]) -> pd.DataFrame:
    # A frame for each curve would make a large sweep slow.
    columns: dict[str, list[Any]] = {name: [] for name in _NAMES + _STATISTICS}
    for number, cell in enumerate(cells):
        for metric, values in cell.curves.items():
            costs = curve_costs(cell)
            found = {"cell": number, "label": cell.planned.label, "metric": metric}
            found |= costs._asdict() | {"round": costs.rounds} | _statistics(values, cell.instances)
            for name, column in columns.items():
                kind = object if isinstance(found[name], str) else None
                column.append(np.broadcast_to(np.asarray(found[name], kind), len(values)))
    return pd.DataFrame({name: np.concatenate(parts or [[]]) for name, parts in columns.items()})


@np.errstate(all="ignore")
def _statistics(values: Values, instances: int) -> dict[str, Any]:
    ordered, n = np.sort(values, axis=1), values.shape[1]
    return {
        "trials": n,
        "mean": ordered.mean(axis=1),
        "stderr": standard_error(values, instances),
        "median": median(ordered),
        "low": ordered[:, (n - 1) // 20],
        "high": ordered[:, n - 1 - n // 20],
    }
