"""The figure of one claim."""

from typing import Any

import altair as alt
import pandas as pd

from fedbatch.base.numbers import number
from fedbatch.report.style import COLOURS, COMPACT, DASHES, ValueAxis, chart_of, themed


def claim_chart(figure: dict[str, Any]) -> alt.TopLevelMixin:
    """`figure` has the axes' titles `x` and `y`, and `lines`: by name, pairs of x and y."""
    names = list(figure["lines"])
    frame = pd.DataFrame(
        {"line": name, "x": x, "y": number(y)}
        for name, pairs in figure["lines"].items()
        for x, y in pairs
    ).dropna()
    axis = ValueAxis(frame["y"])
    legend = alt.Legend(
        title=None, orient="bottom", direction="vertical", labelLimit=420, symbolSize=200
    )
    if numeric := pd.api.types.is_numeric_dtype(frame["x"]):
        scale = alt.Scale(type="log" if frame["x"].min() > 0 else "linear", nice=False, padding=10)
        across = alt.X(
            "x:Q", title=figure["x"], scale=scale, axis=alt.Axis(labelExpr=COMPACT, tickCount=5)
        )
    else:
        across = alt.X("x:N", title=None, sort=None, axis=alt.Axis(labelAngle=0, labelLimit=200))
    base = chart_of(axis.pin(frame, "y")).encode(
        x=across,
        y=alt.Y("y:Q", **axis.channel(figure["y"])),
        color=alt.Color("line:N", scale=alt.Scale(domain=names, range=COLOURS), legend=legend),
    )
    drawn: Any = base.mark_point(filled=True, size=40 if numeric else 120, opacity=1).encode(
        shape=alt.Shape("shape:N", scale=None),
        tooltip=["line:N", "x:N", alt.Tooltip("exact:N", title="value")],
    )
    if numeric:
        dashes = alt.StrokeDash(
            "line:N", scale=alt.Scale(domain=names, range=DASHES), legend=legend
        )
        drawn = base.mark_line().encode(strokeDash=dashes) + drawn
    return themed(drawn.properties(height=220))
