"""How bad the worst runs are: the survival function of the final error."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from fedbatch.base.numbers import number
from fedbatch.base.statistics import Values, quantile
from fedbatch.report.figures import Figure
from fedbatch.report.points import Points
from fedbatch.report.style import OFF_SCALE, Series, ValueAxis, chart_of, markers
from fedbatch.results.data import ResultData
from fedbatch.results.ranking import all_trials
from fedbatch.results.summary import Row

_LEVELS = 40
_CAPTIONS = {
    "measured": "The share of runs that end above each error. A measured line has a band of 95% "
    "intervals, and stops at its worst trial.",
    "exact": "A thin line is the exact law.",
    "estimate": "A diamond is an estimate by subset simulation, on a bar over its repeats.",
}


def figures(results: ResultData) -> list[Figure]:
    points = Points(results)
    frame = pd.DataFrame(
        {"point": points.of_cell[cell], "label": row["label"], **record}
        for cell, row in points.rows.items()
        for record in (*_measured(row, results._finals[cell][row["metric"]]), *_beyond(row))
    )
    if frame.empty:
        return []
    caption = " ".join([*(_CAPTIONS[role] for role in frame["role"].unique()), OFF_SCALE])
    return [Figure("tail", "The tail", caption, partial(_draw, results, points, frame), 30, points)]


def _measured(row: Row, errors: Values) -> Iterator[dict[str, Any]]:
    ordered, n = np.sort(errors), all_trials(row)
    for count in (
        np.unique(np.geomspace(1, max(0.9 * n, 1), _LEVELS).round().astype(int)) if n > 2 else ()
    ):
        # The count-th worst trial, and the interval of the quantile that it estimates.
        found = quantile(ordered, (count - 0.5) / n) | {"value": ordered[n - count]}
        # With several instances the band would take the trials for independent.
        bounded = n == row["trials"] and np.isfinite([found["low"], found["high"]]).all()
        yield {"role": "measured", "share": count / n, "bounded": bool(bounded), **found}


def _beyond(row: Row) -> Iterator[dict[str, Any]]:
    """Yield the exact law and the estimates."""
    if "exact" in row and row["metric"] == "suboptimality":
        for value, share in zip(row["exact"]["values"], row["exact"]["shares"], strict=True):
            if share:
                yield {"role": "exact", "share": share, "value": value, "low": value, "high": value}
    for tail in row["final"][row["metric"]]["tail"]:
        if repeats := list(map(number, tail.get("estimates", []))):
            ends = {"low": min(repeats), "high": max(repeats)}
            yield {
                "role": "estimate",
                "share": tail["delta"],
                "value": number(tail["estimate"]),
                **ends,
            }


def _draw(results: ResultData, points: Points, frame: pd.DataFrame) -> Any:
    series, axis, shares = Series(results), ValueAxis(frame["value"]), ValueAxis(frame["share"])
    metric = "final " + " or ".join({row["metric"]: 0 for row in points.rows.values()})
    base = chart_of(axis.pin(frame, "value", "low", "high")).encode(
        x=alt.X("value:Q", **axis.channel(metric)),
        y=alt.Y("share:Q", **shares.channel("share of runs at least this bad")),
        color=series.colour,
    )
    measured, exact, estimate = (
        base.transform_filter(f"datum.role == '{role}'").encode(order="share:Q")
        for role in _CAPTIONS
    )
    ends = {"x": alt.X("low:Q", **axis.channel(metric)), "x2": "high:Q"}
    band = base.transform_filter("datum.bounded").mark_area(orient="horizontal")
    tooltip = [
        alt.Tooltip("role:N", title="basis"),
        alt.Tooltip("share:Q", format=".3~g"),
        alt.Tooltip("exact:N", title="error"),
    ]
    return alt.layer(
        band.encode(**ends, opacity=series.opacity(0.16)),
        series.lines(measured),
        exact.mark_line(strokeWidth=0.8).encode(opacity=series.opacity()),
        estimate.mark_rule().encode(**ends, opacity=series.opacity()),
        estimate.mark_point(shape="diamond", size=70).encode(opacity=series.opacity()),
        markers(base, series, tooltip),
    )
