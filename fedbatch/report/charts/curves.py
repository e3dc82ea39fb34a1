"""The error along the run, against each thing that a run spends."""

from functools import partial

import altair as alt
import pandas as pd

from fedbatch.report.figures import Figure
from fedbatch.report.style import OFF_SCALE, Series, ValueAxis, chart_of, markers
from fedbatch.results.results import Results

_AXES = {
    "rounds": ("round", "rounds"),
    "samples": ("samples", "samples, all clients"),
}


def figures(results: Results) -> list[Figure]:
    metrics = {cell: row["metric"] for cell, row in enumerate(results.summary["results"])}
    curves = results.curves[results.curves["metric"] == results.curves["cell"].map(metrics)]
    if curves.empty:
        return []
    caption = (
        f"The median of {curves['trials'].max():,} trials, in a band from the 5% to the 95% "
        f"quantile. {OFF_SCALE}"
    )
    return [
        Figure(
            kind, f"Error against {kind}", caption, partial(_draw, results, curves, *axis), 10 + n
        )
        for n, (kind, axis) in enumerate(_AXES.items())
    ]


def _draw(results: Results, curves: pd.DataFrame, spent: str, title: str) -> alt.TopLevelMixin:
    series, metric = Series(results), " or ".join(curves["metric"].unique())
    start = curves.loc[curves["round"] == 0, "high"].abs().max()
    axis = ValueAxis(curves[["low", "high"]], ceiling=1e3 * start or 1e100)
    ends = curves.groupby("cell")[spent].max()
    if logarithmic := ends.max() > 4 * ends.min():  # or the frugal ones would be a sliver
        curves = curves[curves[spent] > 0]
    shown = curves[["label", spent, "median", "low", "high"]]
    scale = alt.Scale(type="log" if logarithmic else "linear", nice=False)
    base = chart_of(axis.pin(shown, "median", "low", "high")).encode(
        x=alt.X(f"{spent}:Q", title=title, scale=scale, axis=alt.Axis(format="~s", tickCount=5)),
        y=alt.Y("median:Q", **axis.channel(metric)),
        color=series.colour,
    )
    band = base.mark_area().encode(
        y=alt.Y("low:Q", **axis.channel(metric)), y2="high:Q", opacity=series.opacity(0.16)
    )
    line = base.mark_line().encode(strokeDash=series.dash, opacity=series.opacity())
    tooltip = [alt.Tooltip(f"{spent}:Q", format=","), alt.Tooltip("exact:N", title="median")]
    return alt.layer(band, line.add_params(series.hidden), markers(base, series, tooltip))
