"""What each step would have given."""

from functools import partial
from typing import Any

import altair as alt
import pandas as pd

from fedbatch.base.numbers import number
from fedbatch.report.figures import Figure
from fedbatch.report.points import Points
from fedbatch.report.style import OFF_SCALE, Series, ValueAxis, chart_of, markers
from fedbatch.results.data import ResultData


def figures(results: ResultData) -> list[Figure]:
    points = Points(results)
    records = [
        {
            "point": points.of_cell[cell],
            "label": row["label"],
            "step": step,
            "score": number(score),
            "chosen": step == row["step"],
        }
        for cell, row in points.rows.items()
        if row["tuning"]
        for step, score in zip(row["tuning"]["steps"], row["tuning"]["scores"], strict=True)
    ]
    if not records:
        return []
    caption = f"Every step tried, on trials of its own. A ring marks the one chosen. {OFF_SCALE}"
    return [
        Figure(
            "tuning", "Tuning", caption, partial(_draw, results, pd.DataFrame(records)), 40, points
        )
    ]


def _draw(results: ResultData, frame: pd.DataFrame) -> Any:
    series = Series(results)
    idle = frame.loc[frame.groupby(["point", "label"])["step"].idxmin(), "score"].abs().max()
    axis = ValueAxis(frame["score"], ceiling=10 * idle or 1e100)
    base = chart_of(axis.pin(frame, "score")).encode(
        x=alt.X("step:Q", **ValueAxis(frame["step"]).channel("step")),
        y=alt.Y("score:Q", **axis.channel("final error")),
        color=series.colour,
    )
    ring = (
        base.transform_filter("datum.chosen").mark_point(size=160).encode(opacity=series.opacity())
    )
    tooltip = [alt.Tooltip("step:Q", format=".3~g"), alt.Tooltip("exact:N", title="error")]
    return alt.layer(series.lines(base), ring, markers(base, series, tooltip, size=12))
