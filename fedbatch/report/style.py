"""What all charts share: each strategy's look, markers with tooltips, and the theme."""

from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd

from fedbatch.report.vega_lite import Layer, Spec, nominal
from fedbatch.results.data import ResultData
from fedbatch.results.settings import in_words

# Okabe and Ito's palette for colour-blind readers, with its yellow darkened to show on white.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#222222", "#8C8400"]
DASHES = [[1, 0], [7, 3], [2, 2], [9, 3, 2, 3], [12, 6], [2, 6]]
PINNED_SHAPE = nominal("shape", scale=None)
"""The marker that `ValueAxis.pin` chose."""
CHOSEN_FRAME = "chosen_frame"
"""The name of a layer that marks the point which the page's menu has chosen."""
_ROLE_LEGEND: Spec = {"title": None, "columns": 1, "symbolStrokeColor": "#777777"}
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
    comparison a method has one colour in all runs, and dashes tell the runs apart.
    """
    methods = list(dict.fromkeys(row.own_label for row in results.rows))
    runs, found = 1 + max((row.run or 0 for row in results.rows), default=0), {}
    for label, row in {row.label: row for row in results.rows}.items():
        place = methods.index(row.own_label) if row.place is None else row.place
        lap, colour = divmod(place, len(COLOURS))
        pattern = colour + lap if row.run is None else row.run + runs * lap
        found[label] = Look(COLOURS[colour], DASHES[pattern % len(DASHES)])
    return found


def for_vega(text: str) -> str:
    """Return users' text so that Vega can group by it. It trips over the names that every object has."""
    return f"{text} " if text in _JAVASCRIPT_NAMES else text


def final_title(metrics: Iterable[str]) -> str:
    return "final " + " or ".join(dict.fromkeys(map(in_words, metrics)))


class Series:
    """The encodings that tell apart the strategies of a frame."""

    def __init__(self, results: ResultData, frame: pd.DataFrame) -> None:
        drawn = set(frame["label"])
        own = {for_vega(label): look for label, look in looks(results).items() if label in drawn}
        colours = {"domain": list(own), "range": [look.colour for look in own.values()]}
        dashes = {"domain": list(own), "range": [look.dash for look in own.values()]}
        self.colour = nominal("label", title=None, scale=colours)
        self.dash = nominal("label", title=None, scale=dashes)

    def layer(self, **channels: Spec) -> Layer:
        return Layer().encode(color=self.colour, **channels)

    def lines(self, base: Layer) -> Spec:
        return base.encode(strokeDash=self.dash).mark("line")


def role_lines(base: Layer, roles: list[str]) -> Spec:
    """Return lines dashed by the field `role`, for a chart in which one strategy has several."""
    legend = _ROLE_LEGEND | {"symbolType": "stroke", "symbolSize": 200, "symbolStrokeWidth": 1.5}
    dashes = nominal("role", scale={"domain": roles, "range": DASHES}, legend=legend)
    return base.encode(strokeDash=dashes).mark("line")


def role_marks(base: Layer, shapes: dict[str, str], drawn: str) -> Spec:
    """Return markers for the rows of one role, and a legend that names each of these roles' shapes."""
    legend = _ROLE_LEGEND | {"symbolSize": 70, "symbolStrokeWidth": 1.2}
    scale = {"domain": list(shapes), "range": list(shapes.values())}
    is_drawn = {"test": {"field": "role", "equal": drawn}, "value": 1}
    return base.encode(
        shape=nominal("role", scale=scale, legend=legend if shapes else None),
        opacity={"value": 0, "condition": is_drawn},
    ).mark("point", size=70)


def tips(**titles: str) -> list[Spec]:
    """Return a tooltip of these fields, each under its title."""
    return [nominal(field, title=title) for field, title in titles.items()]


def markers(base: Layer, size: int = 0, **titles: str) -> Spec:
    """Return points to hover over, of `size` where on the scale and as triangles where pinned."""
    pinned = "datum.shape != 'circle'"
    return base.encode(
        shape=PINNED_SHAPE,
        size={"value": size or 90, "condition": {"test": pinned, "value": 50}},
        opacity={"value": 1 if size else 0, "condition": {"test": pinned, "value": 1}},
        tooltip=tips(label="strategy", **titles),
    ).mark("point", filled=True)


def theme(size: float = 12, dashed: bool = True) -> Spec:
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
