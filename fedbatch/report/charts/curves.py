"""Any recorded metric along the run, against each thing that a run spends."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from fedbatch.base.numbers import counted_any
from fedbatch.report.axes import OFF_SCALE, ValueAxis, counting_axis
from fedbatch.report.figures import Drawing, Figure
from fedbatch.report.points import Points
from fedbatch.report.style import Series, markers
from fedbatch.report.vega_lite import layered
from fedbatch.results.settings import in_words

_AXES = {
    "rounds": ("round", "rounds"),
    "samples": ("samples", "samples, all clients"),
    "bytes": ("bytes", "bytes, all clients"),
    "time": ("seconds", "modelled seconds"),
}
"""The column and the title of each x axis, by chart kind."""


def figures(points: Points) -> Iterator[Figure]:
    if (curves := points.curves).empty:
        return
    racing = [cell for cell, row in points.rows.items() if not row.is_baseline] or list(points.rows)
    cells = curves[curves["cell"].isin(racing)].groupby("metric", sort=False)["cell"].nunique()
    ranking = {row.metric for row in points.rows.values() if points.is_on_scale(row)}
    names = sorted(cells.index, key=lambda name: (-cells[name], name not in ranking))
    kinds = tuple(kind for kind, (spent, _) in _AXES.items() if curves[spent].notna().any())
    if any(row.clients for row in points.rows.values()):  # the clock is what these are compared by
        kinds = tuple(sorted(kinds, key=lambda kind: kind != "time"))
    metrics = {name: partial(_draw, points, curves, name, kinds) for name in names}
    trials = counted_any(curves["trials"], "trial")
    caption = f"The median of {trials}, in a band from the 5% to the 95% quantile. {OFF_SCALE}"
    if "time" in kinds and curves["seconds"].isna().any():
        caption += " What has no modelled time, as a baseline may not, is drawn only against the other costs."
    yield Figure("curves", "Along the run", caption, metrics[names[0]], 12, metrics, kinds)


def _draw(points: Points, curves: pd.DataFrame, metric: str, kinds: tuple[str, ...]) -> Drawing:
    curves = curves[curves["metric"] == metric]
    typical = curves.loc[curves["cell"].isin(points.stable) | (curves["round"] == 0), "median"]
    higher = any(metric in row.better_higher for row in points.rows.values())
    axis = ValueAxis(curves[["low", "high"]], typical, linear=higher)
    x_axes, spent = {}, {}
    for kind in kinds:
        column, spent[column] = _AXES[kind]
        ends = curves[curves[column] > 0].groupby(["point", "cell"])[column].max().groupby("point")
        uneven = bool((ends.max() > 4 * ends.min()).any())  # the cheapest would be a sliver
        x_axes[kind] = counting_axis(column, spent[column], logarithmic=uneven)
    series, title = Series(points.results, curves), in_words(metric)
    base = series.layer(y=axis.channel("median", title))
    band = base.encode(y=axis.channel("low", title), y2={"field": "high"}).mark(
        "area", opacity=0.16
    )
    chart = layered(band, series.lines(base), markers(base, 0, figure="median", **spent))
    shown = curves[["point", "label", *spent, "median", "low", "high"]]
    return Drawing(axis.pin(shown, "median", "low", "high"), chart, x_axes)
