"""Whether a strategy's error is a systematic offset or scatter."""

from functools import partial
from typing import Any

import altair as alt
import pandas as pd

from fedbatch.base.numbers import number
from fedbatch.report.figures import Figure
from fedbatch.report.points import Points
from fedbatch.report.style import OFF_SCALE, WIDTH, Series, ValueAxis, chart_of
from fedbatch.results.data import ResultData


def figures(results: ResultData) -> list[Figure]:
    points = Points(results)
    records = [
        {"point": points.of_cell[cell], "label": row["label"], "part": part, "value": number(value)}
        for cell, row in points.rows.items()
        for part, value in (row["error"] or {}).items()
    ]
    if not records:
        return []
    caption = (
        "The two add up to the mean suboptimality. Bias (square) is that of the average model: "
        f"drift, or too few rounds. Variance (circle) is what the trials' scatter adds. {OFF_SCALE}"
    )
    return [
        Figure(
            "bias",
            "Bias and variance",
            caption,
            partial(_draw, results, pd.DataFrame(records)),
            35,
            points,
        )
    ]


def _draw(results: ResultData, frame: pd.DataFrame) -> Any:
    axis, series = ValueAxis(frame["value"]), Series(results)
    frame = axis.pin(frame, "value")
    frame.loc[(frame["shape"] == "circle") & (frame["part"] == "bias"), "shape"] = "square"
    base = chart_of(frame).encode(
        x=alt.X("value:Q", **axis.channel("suboptimality")),
        y=alt.Y("label:N", title=None, sort=None, axis=alt.Axis(labelLimit=130)),
        yOffset="part:N",
        color=series.colour.legend(None),
    )
    dots = base.mark_point(filled=True, size=110, opacity=1).encode(
        shape=alt.Shape("shape:N", scale=None), tooltip=["label:N", "part:N", "exact:N"]
    )
    on_the_left = f"scale('x', datum.value) < {WIDTH / 3}"
    words = base.mark_text(
        align=alt.ExprRef(f"{on_the_left} ? 'left' : 'right'"),
        dx=alt.ExprRef(f"{on_the_left} ? 10 : -10"),
    ).encode(text="part:N")
    return alt.layer(dots, words).properties(width=WIDTH - 80)
