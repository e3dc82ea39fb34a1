"""Whether a strategy's error is a systematic offset or scatter."""

from functools import partial

import altair as alt
import pandas as pd

from fedbatch.base.numbers import number
from fedbatch.report.axes import (
    OFF_SCALE_SIDEWAYS,
    ValueAxis,
    sound_cells,
)
from fedbatch.report.figures import Drawing, Figure
from fedbatch.report.points import Points
from fedbatch.report.style import Series, tips
from fedbatch.results.data import ResultData


def figures(results: ResultData, points: Points) -> list[Figure]:
    sound = set(sound_cells(points.rows))
    frame = pd.DataFrame(
        {"point": points.of_cell[cell], "label": row["label"], "part": part}
        | {"value": number(value), "sound": cell in sound}
        for cell, row in points.rows.items()
        for part, value in (row["error"] or {}).items()
    )
    if frame.empty:
        return []
    caption = (
        "The two add up to the mean suboptimality, and a strategy that diverged has neither. "
        "Bias (square) is that of the average model: "
        f"drift, or too few rounds. Variance (circle) is what the trials' scatter adds. {OFF_SCALE_SIDEWAYS}"
    )
    draw = partial(_draw, results, frame)
    return [
        Figure(
            "bias", "Bias and variance", caption, draw, 35, points.slices, dashes_strategies=False
        )
    ]


def _draw(results: ResultData, frame: pd.DataFrame) -> Drawing:
    axis = ValueAxis(frame["value"], frame.loc[frame["sound"], "value"])
    frame = axis.pin(frame.drop(columns="sound"), "value", sideways=True)
    frame.loc[(frame["shape"] == "circle") & (frame["part"] == "bias"), "shape"] = "square"
    places = alt.Scale(domain=["name", "bias", "variance"], type="point", padding=0.7)
    rows = alt.Axis(labels=False, ticks=False, grid=True, tickBand="extent")
    band = alt.Chart().encode(
        y=alt.Y(
            "label:N",
            title=None,
            sort=None,
            axis=rows,
            scale=alt.Scale(paddingInner=0, paddingOuter=0),
        )
    )
    base = band.encode(
        x=alt.X("value:Q", **axis.channel("suboptimality")),
        yOffset=alt.YOffset("part:N", scale=places),
        color=Series(results, frame).colour.legend(None),
    )
    # Each name stands inside its own band, where a long one has the whole width.
    names = (
        band.transform_filter("datum.part == 'bias'")
        .transform_calculate(part="'name'", name="replace(datum.label, /\\n/g, ' ')")
        .mark_text(align="left", color="#222222", limit=alt.ExprRef("width - 6"))
        .encode(x=alt.value(4), yOffset=alt.YOffset("part:N", scale=places), text="name:N")
    )
    dots = base.mark_point(filled=True, size=70, opacity=1).encode(
        shape=alt.Shape("shape:N", scale=None),
        tooltip=tips(label="strategy", part="part of the error", figure="size"),
    )
    on_the_left = "scale('x', datum.value) < width / 3"
    words = base.mark_text(
        align=alt.ExprRef(f"{on_the_left} ? 'left' : 'right'"),
        dx=alt.ExprRef(f"{on_the_left} ? 9 : -9"),
    ).encode(text="part:N")
    return Drawing(
        frame, alt.layer(names, dots, words).properties(height=52 * frame["label"].nunique())
    )
