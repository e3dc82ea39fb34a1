"""Any recorded metric along the run, against each thing that a run spends."""

from functools import partial

import altair as alt
import pandas as pd

from fedbatch.base.numbers import counted_any
from fedbatch.report.axes import (
    OFF_SCALE,
    ValueAxis,
    counting_axis,
    sound_cells,
)
from fedbatch.report.figures import Drawing, Figure
from fedbatch.report.points import Points
from fedbatch.report.style import Series, in_words, markers
from fedbatch.results.data import ResultData
from fedbatch.results.ranking import (
    is_better_higher,
)

_AXES = {
    "rounds": ("round", "rounds"),
    "samples": ("samples", "samples, all clients"),
    "bytes": ("bytes", "bytes, all clients"),
    "time": ("seconds", "modelled seconds"),
}


def figures(results: ResultData, points: Points) -> list[Figure]:
    curves = results.curves[results.curves["cell"].isin(list(points.rows))]
    if curves.empty:
        return []
    curves = curves.assign(point=curves["cell"].map(points.of_cell))
    cells, ranking = (
        curves.groupby("metric", sort=False)["cell"].nunique(),
        {row["metric"] for row in points.rows.values()},
    )
    names = sorted(cells.index, key=lambda name: (-cells[name], name not in ranking))
    kinds = tuple(kind for kind, (spent, _) in _AXES.items() if curves[spent].notna().any())
    metrics = {name: partial(_draw, results, points, curves, name, kinds) for name in names}
    trials = counted_any(curves["trials"], "trial")
    caption = f"The median of {trials}, in a band from the 5% to the 95% quantile. {OFF_SCALE}"
    return [
        Figure(
            "curves", "Along the run", caption, metrics[names[0]], 12, points.slices, metrics, kinds
        )
    ]


def _draw(
    results: ResultData, points: Points, curves: pd.DataFrame, metric: str, kinds: tuple[str, ...]
) -> Drawing:
    curves = curves[curves["metric"] == metric]
    typical = curves.loc[
        curves["cell"].isin(sound_cells(points.rows)) | (curves["round"] == 0), "median"
    ]
    higher = any(is_better_higher(row, metric) for row in points.rows.values())
    series, axis = (
        Series(results, curves),
        ValueAxis(curves[["low", "high"]], typical, linear=higher),
    )
    x_axes, spent = {}, {}
    for kind in kinds:
        column, spent[column] = _AXES[kind]
        ends = curves.groupby(["point", "cell"])[column].max().groupby("point")
        uneven = bool((ends.max() > 4 * ends.min()).any())  # the frugal would be a sliver
        x_axes[kind] = counting_axis(column, spent[column], logarithmic=uneven)
    y = axis.channel(in_words(metric))
    base = alt.Chart().encode(y=alt.Y("median:Q", **y), color=series.colour)
    band = base.mark_area(opacity=0.16).encode(y=alt.Y("low:Q", **y), y2="high:Q")
    chart = alt.layer(band, series.lines(base), markers(base, 0, figure="median", **spent))
    shown = curves[["point", "label", *spent, "median", "low", "high"]]
    return Drawing(axis.pin(shown, "median", "low", "high"), chart, x_axes)
