"""Rates: straight lines through a sweep's errors on log-log axes."""

from typing import Any

import numpy as np

from fedbatch.base.statistics import Values
from fedbatch.results.ranking import has_failed, is_better_higher, is_number, lines_along, score
from fedbatch.results.summary import Row
from fedbatch.results.table import swept_keys


def fit_slopes(rows: list[Row]) -> list[dict[str, Any]]:
    """Return each strategy's slope along each swept key.

    It is fitted on the points where the key and the score are both positive, and the strategy
    did not blow up. A metric that is better higher has no rate.
    """
    slopes = []
    for key in swept_keys(rows):
        for fixed, group in lines_along(rows, key):
            for label in dict.fromkeys(row["label"] for row in group):
                pairs = [
                    (r["point"][key], score(r))
                    for r in group
                    if r["label"] == label and _has_rate(r)
                ]
                usable = [(x, y) for x, y in pairs if is_number(x) and x > 0 and 0 < y < np.inf]
                if len({x for x, _ in usable}) < 2:
                    continue
                slopes.append(
                    {"key": key, "label": label, "fixed": fixed, **_line(*np.log(usable).T)}
                )
    return slopes


def _has_rate(row: Row) -> bool:
    return not (has_failed(row) or is_better_higher(row, row["metric"]))


def _line(x: Values, y: Values) -> dict[str, Any]:
    across = x - x.mean()
    slope = across @ y / (across @ across)
    residuals = y - y.mean() - slope * across
    stderr = (
        np.sqrt(residuals @ residuals / (across @ across) / (len(x) - 2)) if len(x) > 2 else None
    )
    return {
        "slope": slope,
        "stderr": stderr,
        "intercept": y.mean() - slope * x.mean(),
        "points": len(x),
    }
