"""The charts as files of a paper's column or page width, to be included without scaling."""

import textwrap
from collections.abc import Iterator
from typing import Any

from fedbatch.report.figures import figures, records
from fedbatch.report.points import Points
from fedbatch.report.style import CHOSEN_FRAME, looks, theme
from fedbatch.report.vega_lite import Spec, top_level
from fedbatch.results.data import ResultData

WIDTHS = {"column": 228, "page": 467}
"""The widths of LaTeX's two-column article in points, which fit the usual conference styles."""
_FONT = 8
_CHARACTER = 0.56 * _FONT
_AXIS, _SYMBOL = 44, 30


def paper_figures(results: ResultData, point: int, width: int) -> Iterator[tuple[str, Spec]]:
    """Yield the kind and the specification of each chart that has something to show at this point."""
    room = int((width - _AXIS - _SYMBOL) / _CHARACTER)
    wrapped = {label: textwrap.fill(label, room) for label in looks(results) if len(label) > room}
    longest = min(max(map(len, looks(results))), room) * _CHARACTER + _SYMBOL
    layout = {"columns": max(int((width - _AXIS) / longest), 1), "rowPadding": 1}
    for figure in figures(Points(results, point, alone=True)):
        config = theme(_FONT, figure.dashed)
        config["legend"] |= layout | {"layout": {"bottom": {"direction": "vertical", "margin": 4}}}
        drawing, title = figure.draw(), {}
        if figure.slices and (name := figure.slices.names[figure.slices.of_point[point]]):
            title = {"title": textwrap.fill(name, room)}
        spec: Spec = (
            top_level(_for_print(drawing.chart))
            | title
            | {"data": {"values": records(drawing.frame)}}
        )
        spec |= {"width": width, "padding": 2, "autosize": {"type": "fit-x", "contains": "padding"}}
        spec["height"] = 0.8 * spec["height"] if "height" in spec else 80 + width // 4
        for kind in figure.kinds or [figure.kind]:
            whole = spec | (drawing.x_axis(kind) if figure.kinds else {})
            yield kind, _replaced(whole, wrapped) | {"config": config}


def _for_print(chart: Spec) -> Spec:
    """Return the chart without what serves the page: the chosen point's frame, and hover targets."""
    if "layer" in chart:
        layers = [_for_print(each) for each in chart["layer"] if each.get("name") != CHOSEN_FRAME]
        return chart | {"layer": layers}
    if (opacity := chart["encoding"].get("opacity", {})).get("value") == 0:
        visible = {"filter": opacity["condition"]["test"]}
        return chart | {"transform": [*chart.get("transform", ()), visible]}
    return chart


def _replaced(value: Any, texts: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: _replaced(item, texts) for key, item in value.items()}
    if isinstance(value, list):
        return [_replaced(item, texts) for item in value]
    return texts.get(value, value) if isinstance(value, str) else value
