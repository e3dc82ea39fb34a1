"""The figure of one claim."""

from typing import Any

import altair as alt
import pandas as pd

from fedbatch.report.axes import ValueAxis, category_axis
from fedbatch.report.figures import Drawing
from fedbatch.report.style import COLOURS, DASHES, PINNED_SHAPE, tips
from fedbatch.results.findings import ClaimFigure


def claim_chart(figure: ClaimFigure) -> Drawing:
    names = list(figure.lines)
    frame = pd.DataFrame(
        {"line": name, "x": x, "y": y} for name, pairs in figure.lines.items() for x, y in pairs
    ).dropna()
    axis = ValueAxis(frame["y"], [1e7 * frame.loc[frame["line"] == names[0], "y"].max()])
    numeric = pd.api.types.is_numeric_dtype(frame["x"])
    dot: Any = {} if numeric else {"symbolType": "circle", "symbolSize": 90}
    legend = alt.Legend(title=None, labelLimit=300, **dot)

    def by_line(channel: Any, styles: list[Any]) -> Any:
        return channel("line:N", scale=alt.Scale(domain=names, range=styles), legend=legend)

    base = alt.Chart().encode(y=axis.y("y", figure.y), color=by_line(alt.Color, COLOURS))
    if numeric:
        base = base.encode(x=ValueAxis(frame["x"], linear=frame["x"].min() <= 0).x("x", figure.x))
    else:
        base = base.encode(x=category_axis("x", ""), xOffset=alt.XOffset("line:N", sort=None))
    drawn: Any = base.mark_point(filled=True, size=40 if numeric else 120, opacity=1).encode(
        shape=PINNED_SHAPE, tooltip=tips(line="line", x="at", figure="value")
    )
    if numeric:
        drawn = base.mark_line().encode(strokeDash=by_line(alt.StrokeDash, DASHES)) + drawn
    return Drawing(axis.pin(frame, "y"), drawn.properties(height=220))
