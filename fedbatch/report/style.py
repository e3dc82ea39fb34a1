"""What all charts share: each strategy's look, markers with tooltips, and the theme."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import altair as alt
import pandas as pd

from fedbatch.results.data import ResultData

# Okabe and Ito's palette for colour-blind readers, with its yellow darkened to show on white.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#222222", "#8C8400"]
DASHES = [[1, 0], [7, 3], [2, 2], [9, 3, 2, 3], [12, 6], [2, 6]]
PINNED_SHAPE = alt.Shape("shape:N", scale=None)
"""The marker that `ValueAxis.pin` chose."""
_JAVASCRIPT_NAMES = {
    *("constructor", "toString", "toLocaleString", "valueOf", "hasOwnProperty", "isPrototypeOf"),
    *("propertyIsEnumerable", "__proto__", "__defineGetter__", "__defineSetter__"),
    *("__lookupGetter__", "__lookupSetter__", "then"),
}


class Look(NamedTuple):
    colour: str
    dash: list[int]


def looks(results: ResultData) -> dict[str, Look]:
    """Return each strategy's look, by label.

    Dashes keep lines apart where they coincide, in grey print, and past eight colours. In a
    comparison they tell the runs apart.
    """
    rows = {row.label: row for row in results.rows}
    found = {}
    for position, (label, row) in enumerate(rows.items()):
        place = position if row.place is None else row.place
        pattern = (place % len(COLOURS) if row.run is None else row.run) + place // len(COLOURS)
        found[label] = Look(COLOURS[place % len(COLOURS)], DASHES[pattern % len(DASHES)])
    return found


def for_vega(text: str) -> str:
    """Return users' text so that Vega can group by it. It trips over the names that every object has."""
    return f"{text} " if text in _JAVASCRIPT_NAMES else text


def in_words(metric: str) -> str:
    return metric.replace("_", " ")


def final_title(metrics: Iterable[str]) -> str:
    return "final " + " or ".join(dict.fromkeys(map(in_words, metrics)))


class Series:
    """The encodings that tell apart the strategies of a frame."""

    def __init__(self, results: ResultData, frame: pd.DataFrame) -> None:
        drawn = set(frame["label"])
        own = {for_vega(label): look for label, look in looks(results).items() if label in drawn}
        colours = alt.Scale(domain=list(own), range=[look.colour for look in own.values()])
        dashes = alt.Scale(domain=list(own), range=[look.dash for look in own.values()])
        self.colour = alt.Color("label:N", title=None, scale=colours)
        self.dash = alt.StrokeDash("label:N", title=None, scale=dashes)

    def chart(self, **channels: Any) -> alt.Chart:
        return alt.Chart().encode(color=self.colour, **channels)

    def lines(self, base: alt.Chart) -> alt.Chart:
        return base.mark_line().encode(strokeDash=self.dash)


def role_dashes(roles: list[str]) -> alt.StrokeDash:
    """Return dashes by the field `role`, for a chart in which one strategy has several lines."""
    legend = alt.Legend(
        title=None,
        columns=1,
        symbolType="stroke",
        symbolSize=200,
        symbolStrokeColor="#777777",
        symbolStrokeWidth=1.5,
    )
    return alt.StrokeDash("role:N", scale=alt.Scale(domain=roles, range=DASHES), legend=legend)


def tips(**titles: str) -> list[alt.Tooltip]:
    """Return a tooltip of these fields, each under its title."""
    return [alt.Tooltip(f"{field}:N", title=title) for field, title in titles.items()]


def markers(base: alt.Chart, size: int = 0, **titles: str) -> alt.Chart:
    """Return points to hover over, of `size` where on the scale and as triangles where pinned."""
    # Conditions are written out, since `alt.when` would have Altair validate each, which is slow.
    pinned: Any = {"test": "datum.shape != 'circle'"}
    return base.mark_point(filled=True).encode(
        shape=PINNED_SHAPE,
        size=alt.SizeValue(size or 90, condition=pinned | {"value": 50}),
        opacity=alt.OpacityValue(1 if size else 0, condition=pinned | {"value": 1}),
        tooltip=tips(label="strategy", **titles),
    )


def theme(size: float = 12, dashed: bool = True) -> dict[str, Any]:
    """Return Vega-Lite's `config`, with all text at this size. Legends show `dashed` lines, or dots."""
    text = {"labelFontSize": size, "titleFontSize": size, "titleFontWeight": "normal"}
    symbols = {"symbolType": "stroke", "symbolStrokeWidth": size / 5, "symbolSize": 2.5 * size**2}
    symbols |= {} if dashed else {"symbolType": "circle", "symbolSize": size**2 / 2}
    return {
        "font": "Helvetica, Arial, sans-serif",
        "lineBreak": "\n",
        "axis": {"gridColor": "#ececec", **text},
        "legend": {
            "orient": "bottom",
            "direction": "vertical",
            "labelLimit": 0,
            "symbolLimit": 0,
            "symbolOpacity": 1,
            "offset": size / 2,
        }
        | symbols
        | text,
        "line": {"strokeWidth": size / 6},
        "text": {"fontSize": size},
        "title": {"fontSize": size, "fontWeight": "normal"},
        "view": {"stroke": "#cccccc"},
    }


def role_marks(base: alt.Chart, shapes: dict[str, str], drawn: str) -> alt.Chart:
    """Return markers for the rows of one role, and a legend that names each of these roles' shapes."""
    legend = alt.Legend(
        title=None, columns=1, symbolSize=70, symbolStrokeColor="#777777", symbolStrokeWidth=1.2
    )
    scale = alt.Scale(domain=list(shapes), range=list(shapes.values()))
    is_drawn: Any = {"test": {"field": "role", "equal": drawn}, "value": 1}
    return base.mark_point(size=70).encode(
        shape=alt.Shape("role:N", scale=scale, legend=legend if shapes else None),
        opacity=alt.OpacityValue(0, condition=is_drawn),
    )
