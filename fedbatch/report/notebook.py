"""One chart as an Altair object, with a menu of the sweep's points."""

import altair as alt

from clients.support.errors import suggestion
from fedbatch.base.errors import InputError
from fedbatch.report.figures import figures, records
from fedbatch.report.points import Points, Slices
from fedbatch.report.style import for_vega, theme
from fedbatch.report.vega_lite import Spec
from fedbatch.results.data import ResultData


def chart(results: ResultData, kind: str, point: int) -> alt.TopLevelMixin:
    found = figures(Points(results, point))
    available = {name: figure for figure in found for name in figure.kinds or [figure.kind]}
    kind = "rounds" if kind == "curves" else kind
    if kind not in available:
        raise InputError(f"these results have no {kind!r} chart. {suggestion(kind, available)}")
    drawing, slices = available[kind].draw(), available[kind].slices
    spec = {"width": 440, "height": 290} | drawing.chart
    spec |= drawing.x_axis(kind) if drawing.x_axes else {}
    if slices and len(slices.names) > 1:
        spec = _with_menu(spec, slices, point)
    drawn = _in_altair(spec)
    drawn.data = {"values": records(drawing.frame)}
    drawn.config = theme(dashed=available[kind].dashed)
    return drawn


def _in_altair(spec: Spec) -> alt.Chart | alt.LayerChart:
    if "layer" not in spec:
        return alt.Chart.from_dict(spec, validate=False)
    whole = alt.LayerChart.from_dict(spec | {"layer": []}, validate=False)
    whole.layer = list(map(_in_altair, spec["layer"]))  # as charts, or `interactive` would fail
    return whole


def _with_menu(spec: Spec, slices: Slices, point: int) -> Spec:
    shown = [for_vega(name) or "as written" for name in slices.names.values()]
    menu = {"input": "select", "options": list(slices.names), "labels": shown, "name": "At "}
    chosen = {"name": "chosen", "value": slices.of_point[point], "bind": menu}
    # The names are a parameter's value, so that users' text never becomes part of an expression.
    titles = {"name": "names", "value": dict(zip(map(str, slices.names), shown, strict=True))}
    return spec | {
        "params": [*spec.get("params", ()), chosen, titles],
        "transform": [*spec.get("transform", ()), {"filter": f"datum.{slices.field} == chosen"}],
        "title": {"text": {"expr": "names[chosen]"}, "limit": 440},
    }
