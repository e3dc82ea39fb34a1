"""The charts as files of a paper's column or page width, to be included without scaling."""

import re
import textwrap
from collections.abc import Callable, Iterator
from typing import Any

import vl_convert

from fedbatch.report.figures import figures, records, without_data
from fedbatch.report.page import VEGA_LITE
from fedbatch.report.points import Points
from fedbatch.report.style import looks, theme
from fedbatch.results.data import ResultData

WIDTHS = {"column": 228, "page": 467}
"""In points. They are those of LaTeX's two-column article, and fit the usual conference styles."""
_FONT = 8
_CHARACTER = 0.56 * _FONT
_AXIS, _SYMBOL = 44, 30
_OFFLINE: Any = {"vl_version": VEGA_LITE, "allowed_base_urls": []}


def _svg(spec: dict[str, Any]) -> str:
    """SVG counts in pixels, which are smaller than points."""
    drawn = vl_convert.vegalite_to_svg(spec, **_OFFLINE)
    return re.sub(r' (width|height)="([\d.]+)"', r' \1="\2pt"', drawn, count=2)


FORMATS: dict[str, Callable[[dict[str, Any]], str | bytes]] = {
    "pdf": lambda spec: vl_convert.vegalite_to_pdf(spec, **_OFFLINE),
    "svg": _svg,
    "png": lambda spec: vl_convert.vegalite_to_png(spec, ppi=360, **_OFFLINE),
}


def paper_figures(
    results: ResultData, point: int, width: int
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the kind and the specification of each chart that has something to show at this point."""
    room = int((width - _AXIS - _SYMBOL) / _CHARACTER)
    wrapped = {label: textwrap.fill(label, room) for label in looks(results) if len(label) > room}
    longest = min(max(map(len, looks(results))), room) * _CHARACTER + _SYMBOL
    layout = {"columns": max(int((width - _AXIS) / longest), 1), "rowPadding": 1}
    for figure in figures(results, Points(results, point, alone=True)):
        config = theme(_FONT, figure.dashes_strategies)
        config["legend"] |= layout | {"layout": {"bottom": {"direction": "vertical", "margin": 4}}}
        drawing, title = figure.draw(), {}
        if figure.slices and (name := figure.slices.names[figure.slices.of_point[point]]):
            title = {"title": textwrap.fill(name, room)}
        spec: dict[str, Any] = (
            without_data(drawing.chart) | title | {"data": {"values": records(drawing.frame)}}
        )
        spec |= {"width": width, "padding": 2, "autosize": {"type": "fit-x", "contains": "padding"}}
        spec["height"] = 0.8 * spec["height"] if "height" in spec else 80 + width // 4
        for kind in figure.kinds or [figure.kind]:
            whole = spec | (drawing.x_axis(kind) if figure.kinds else {})
            yield kind, _replaced(whole, wrapped) | {"config": config}


def _replaced(value: Any, texts: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: _replaced(item, texts) for key, item in value.items()}
    if isinstance(value, list):
        return [_replaced(item, texts) for item in value]
    return texts.get(value, value) if isinstance(value, str) else value
