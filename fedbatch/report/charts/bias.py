"""Whether a strategy's error is a systematic offset or scatter."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from fedbatch.report.axes import OFF_SCALE_SIDEWAYS, ValueAxis
from fedbatch.report.figures import Drawing, Figure
from fedbatch.report.points import Points
from fedbatch.report.style import PINNED_SHAPE, Series, tips
from fedbatch.report.vega_lite import Layer, layered, nominal

_CAPTION = (
    "The two add up to the mean suboptimality, and a strategy that diverged has neither. "
    "Bias (square) is that of the average model: "
    f"drift, or too few rounds. Variance (circle) is what the trials' scatter adds. {OFF_SCALE_SIDEWAYS}"
)


def figures(points: Points) -> Iterator[Figure]:
    frame = points.frame(lambda _, row: ({"part": k, "value": v} for k, v in row.error or ()))
    if not frame.empty:
        draw = partial(_draw, points, frame)
        yield Figure("bias", "Bias and variance", _CAPTION, draw, 35, dashed=False)


def _draw(points: Points, frame: pd.DataFrame) -> Drawing:
    axis = ValueAxis(frame["value"], points.typical(frame, "value"))
    frame = axis.pin(frame, "value", sideways=True)
    frame.loc[(frame["shape"] == "circle") & (frame["part"] == "bias"), "shape"] = "square"
    places = {"domain": ["name", "bias", "variance"], "type": "point", "padding": 0.7}
    rows = {"labels": False, "ticks": False, "grid": True, "tickBand": "extent"}
    touching = {"paddingInner": 0, "paddingOuter": 0}
    band = Layer().encode(
        y=nominal("label", title=None, sort=None, axis=rows, scale=touching),
        yOffset=nominal("part", scale=places),
    )
    colour = Series(points.results, frame).colour | {"legend": None}
    base = band.encode(x=axis.channel("value", "suboptimality"), color=colour)
    # Each name stands inside its own band, where a long one has the whole width.
    names = (
        band.where("datum.part == 'bias'")
        .transform({"calculate": "'name'", "as": "part"})
        .transform({"calculate": "replace(datum.label, /\\n/g, ' ')", "as": "name"})
        .encode(x={"value": 4}, text=nominal("name"))
        .mark("text", align="left", color="#222222", limit={"expr": "width - 6"})
    )
    dots = base.encode(
        shape=PINNED_SHAPE, tooltip=tips(label="strategy", part="part of the error", figure="size")
    ).mark("point", filled=True, size=70, opacity=1)
    on_the_left = "scale('x', datum.value) < width / 3"
    words = base.encode(text=nominal("part")).mark(
        "text",
        align={"expr": f"{on_the_left} ? 'left' : 'right'"},
        dx={"expr": f"{on_the_left} ? 9 : -9"},
    )
    return Drawing(frame, layered(names, dots, words, height=52 * frame["label"].nunique()))
