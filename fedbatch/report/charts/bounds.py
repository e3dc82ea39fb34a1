"""The high-probability bounds over the measured quantile."""

from functools import partial
from typing import Any

import altair as alt
import pandas as pd

from fedbatch.base.numbers import number, percent
from fedbatch.report.figures import Figure
from fedbatch.report.points import Points
from fedbatch.report.style import COMPACT, Series, ValueAxis, chart_of, markers, role_dashes
from fedbatch.results.data import ResultData

_ROLES = {"measured": "measured", "published": "published bound", "sharp": "sharper bound"}


def figures(results: ResultData) -> list[Figure]:
    points = Points(results)
    bounded = {cell: row for cell, row in points.rows.items() if row["bounds"].get("curve")}
    records = [
        {
            "point": points.of_cell[cell],
            "label": row["label"],
            "role": role,
            "round": k,
            "value": number(value),
        }
        for cell, row in bounded.items()
        for name, role in _ROLES.items()
        for k, value in zip(
            row["bounds"]["curve"]["round"], row["bounds"]["curve"].get(name, []), strict=False
        )
        if value is not None
    ]
    if not records:
        return []
    bounds = next(iter(bounded.values()))["bounds"]
    caption = (
        f"The {percent(1 - bounds['curve']['delta'])} quantile, under what the theory promises with "
        "that probability. A strategy is drawn only where the conditions hold."
    )
    draw = partial(_draw, results, pd.DataFrame(records), bounds["metric"])
    return [Figure("bounds", "Theory against measurement", caption, draw, 32, points)]


def _draw(results: ResultData, frame: pd.DataFrame, metric: str) -> Any:
    series, axis = Series(results), ValueAxis(frame["value"])
    base = chart_of(axis.pin(frame, "value")).encode(
        x=alt.X(
            "round:Q",
            title="rounds",
            scale=alt.Scale(type="log", nice=False),
            axis=alt.Axis(labelExpr=COMPACT, tickCount=5),
        ),
        y=alt.Y("value:Q", **axis.channel(metric)),
        color=series.colour,
    )
    lines = series.lines(base).encode(strokeDash=role_dashes(list(_ROLES.values())))
    return alt.layer(
        lines, markers(base, series, ["role:N", "round:Q", alt.Tooltip("exact:N", title="value")])
    )
