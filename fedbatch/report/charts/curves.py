"""The error along the run, against each thing that a run spends."""

from functools import partial
from typing import Any

import altair as alt
import pandas as pd

from fedbatch.base.numbers import counted_any
from fedbatch.report.figures import Figure
from fedbatch.report.points import Points
from fedbatch.report.style import COMPACT, OFF_SCALE, Series, ValueAxis, chart_of, markers
from fedbatch.results.data import ResultData

_AXES = {
    "rounds": ("round", "rounds"),
    "samples": ("samples", "samples, all clients"),
    "bytes": ("bytes", "bytes, all clients"),
    "time": ("seconds", "modelled seconds"),
}


def figures(results: ResultData) -> list[Figure]:
    points, curves = Points(results), results.curves
    metrics = {cell: row["metric"] for cell, row in points.rows.items()}
    curves = curves[curves["metric"] == curves["cell"].map(metrics)]
    if curves.empty:
        return []
    curves = curves.assign(point=curves["cell"].map(points.of_cell))
    trials = counted_any(curves["trials"], "trial")
    caption = f"The median of {trials}, in a band from the 5% to the 95% quantile. {OFF_SCALE}"
    return [
        Figure(
            kind,
            f"Error against {kind}",
            caption,
            partial(_draw, results, curves.dropna(subset=spent), spent, title),
            20 + position,
            points,
        )
        for position, (kind, (spent, title)) in enumerate(_AXES.items())
        if curves[spent].notna().any()
    ]


def _draw(results: ResultData, curves: pd.DataFrame, spent: str, title: str) -> Any:
    series, metric = Series(results), " or ".join(curves["metric"].unique())
    start = curves.loc[curves["round"] == 0, "high"].abs().max()
    axis = ValueAxis(curves[["low", "high"]], ceiling=1e3 * start or 1e100)
    ends = curves.groupby(["point", "cell"])[spent].max().groupby("point")
    if logarithmic := (ends.max() > 4 * ends.min()).any():  # or the frugal would be a sliver
        curves = curves[curves[spent] > 0]
    shown = curves[["point", "label", spent, "median", "low", "high"]]
    scale = alt.Scale(type="log" if logarithmic else "linear", nice=False)
    base = chart_of(axis.pin(shown, "median", "low", "high")).encode(
        x=alt.X(
            f"{spent}:Q", title=title, scale=scale, axis=alt.Axis(labelExpr=COMPACT, tickCount=5)
        ),
        y=alt.Y("median:Q", **axis.channel(metric)),
        color=series.colour,
    )
    band = base.mark_area().encode(
        y=alt.Y("low:Q", **axis.channel(metric)), y2="high:Q", opacity=series.opacity(0.16)
    )
    tooltip = [alt.Tooltip(f"{spent}:Q", format=","), alt.Tooltip("exact:N", title="median")]
    return alt.layer(band, series.lines(base), markers(base, series, tooltip))
