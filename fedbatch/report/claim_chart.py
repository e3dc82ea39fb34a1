"""The figure of one claim."""

from typing import Any

import pandas as pd

from fedbatch.report.axes import ValueAxis, category_axis
from fedbatch.report.figures import Drawing
from fedbatch.report.style import COLOURS, DASHES, PINNED_SHAPE, tips
from fedbatch.report.vega_lite import Layer, Spec, layered, nominal
from fedbatch.results.findings import ClaimFigure


def claim_chart(figure: ClaimFigure) -> Drawing:
    names = list(figure.lines)
    frame = pd.DataFrame(
        {"line": name, "x": x, "y": y} for name, pairs in figure.lines.items() for x, y in pairs
    ).dropna()
    axis = ValueAxis(frame["y"], [1e7 * frame.loc[frame["line"] == names[0], "y"].max()])
    numeric = pd.api.types.is_numeric_dtype(frame["x"])
    legend: Spec = {"title": None, "labelLimit": 300}
    legend |= {} if numeric else {"symbolType": "circle", "symbolSize": 90}

    def by_line(styles: list[Any]) -> Spec:
        return nominal("line", scale={"domain": names, "range": styles}, legend=legend)

    base = Layer().encode(y=axis.channel("y", figure.y), color=by_line(COLOURS))
    if numeric:
        across = ValueAxis(frame["x"], linear=frame["x"].min() <= 0)
        base = base.encode(x=across.channel("x", figure.x))
    else:
        base = base.encode(x=category_axis("x", ""), xOffset=nominal("line", sort=None))
    dots = base.encode(shape=PINNED_SHAPE, tooltip=tips(line="line", x="at", figure="value"))
    chart = dots.mark("point", filled=True, size=40 if numeric else 120, opacity=1)
    if numeric:
        chart = layered(base.encode(strokeDash=by_line(DASHES)).mark("line"), chart)
    return Drawing(axis.pin(frame, "y"), chart | {"height": 220})
