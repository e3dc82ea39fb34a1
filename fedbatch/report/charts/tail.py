"""How bad the worst runs are: the survival function of the final error."""

from functools import partial
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from fedbatch.base.statistics import quantile
from fedbatch.report.figures import Figure
from fedbatch.report.points import Points
from fedbatch.report.style import OFF_SCALE, Series, ValueAxis, chart_of, markers
from fedbatch.results.data import ResultData
from fedbatch.results.ranking import all_trials

_LEVELS = 40


def figures(results: ResultData) -> list[Figure]:
    points = Points(results)
    if all(all_trials(row) < 3 for row in points.rows.values()):
        return []
    caption = (
        "The share of trials that end above each error, in a band of 95% intervals where the trials bound them. Each "
        f"line stops at its worst trial: nothing is extrapolated. {OFF_SCALE}"
    )
    return [Figure("tail", "The tail", caption, partial(_draw, results, points), 30, points)]


def _draw(results: ResultData, points: Points) -> Any:
    records = []
    for cell, row in points.rows.items():
        ordered, n = np.sort(results._finals[cell][row["metric"]]), all_trials(row)
        for count in np.unique(np.geomspace(1, max(0.9 * n, 1), _LEVELS).round().astype(int)):
            # The count-th worst trial, and the interval of the quantile that it estimates.
            interval = quantile(ordered, (count - 0.5) / n) | {"value": ordered[n - count]}
            records.append(
                {
                    "point": points.of_cell[cell],
                    "label": row["label"],
                    "share": count / n,
                    "several": n > row["trials"],  # the band would take the trials for independent
                    **interval,
                }
            )
    frame, series = pd.DataFrame(records), Series(results)
    axis, shares = ValueAxis(frame["value"]), ValueAxis(frame["share"])
    metric = "final " + " or ".join({row["metric"]: 0 for row in points.rows.values()})
    frame["bounded"] = np.isfinite(frame[["low", "high"]]).all(axis=1) & ~frame["several"]
    base = chart_of(axis.pin(frame, "value", "low", "high")).encode(
        x=alt.X("value:Q", **axis.channel(metric)),
        y=alt.Y("share:Q", **shares.channel("share of trials at least this bad")),
        color=series.colour,
    )
    band = (
        base.transform_filter("datum.bounded")
        .mark_area(orient="horizontal")
        .encode(x=alt.X("low:Q", **axis.channel(metric)), x2="high:Q", opacity=series.opacity(0.16))
    )
    tooltip = [alt.Tooltip("share:Q", format=".3~g"), alt.Tooltip("exact:N", title="error")]
    return alt.layer(
        band, series.lines(base.encode(order="share:Q")), markers(base, series, tooltip)
    )
