"""The figure of one claim."""

from typing import Any

import altair as alt
import pandas as pd

from fedbatch.base.numbers import number
from fedbatch.report.axes import ValueAxis, category_axis
from fedbatch.report.figures import Drawing
from fedbatch.report.style import COLOURS, DASHES, tips


def claim_chart(figure: dict[str, Any]) -> Drawing:
    """`figure` has the axes' titles `x` and `y`, and `lines`: by name, pairs of x and y."""
    names = list(figure["lines"])
    frame = pd.DataFrame(
        {"line": name, "x": x, "y": number(y)}
        for name, pairs in figure["lines"].items()
        for x, y in pairs
    ).dropna()
    axis = ValueAxis(frame["y"], [1e7 * frame.loc[frame["line"] == names[0], "y"].max()])
    numeric = pd.api.types.is_numeric_dtype(frame["x"])
    dot: Any = {} if numeric else {"symbolType": "circle", "symbolSize": 90}
    legend = alt.Legend(title=None, labelLimit=300, **dot)

    def by_line(channel: Any, styles: list[Any]) -> Any:
        return channel("line:N", scale=alt.Scale(domain=names, range=styles), legend=legend)

    base = alt.Chart().encode(
        y=alt.Y("y:Q", **axis.channel(figure["y"])), color=by_line(alt.Color, COLOURS)
    )
    hover = tips(line="line", x="at", figure="value")
    if numeric:
        base = base.encode(
            x=alt.X(
                "x:Q", **ValueAxis(frame["x"], linear=frame["x"].min() <= 0).channel(figure["x"])
            )
        )
        dots = base.mark_point(filled=True, size=40, opacity=1).encode(
            shape=alt.Shape("shape:N", scale=None), tooltip=hover
        )
        drawn: Any = base.mark_line().encode(strokeDash=by_line(alt.StrokeDash, DASHES)) + dots
    else:
        drawn = base.mark_point(filled=True, size=120, opacity=1).encode(
            x=category_axis("x", ""),
            xOffset=alt.XOffset("line:N", sort=None),
            shape=alt.Shape("shape:N", scale=None),
            tooltip=hover,
        )
    return Drawing(axis.pin(frame, "y"), drawn.properties(height=220))
