"""One chart as an Altair object, with a menu of the sweep's points."""

import altair as alt

from clients.support.errors import suggestion
from fedbatch.base.errors import InputError
from fedbatch.report.figures import figures, records
from fedbatch.report.points import Points
from fedbatch.report.style import for_vega, theme
from fedbatch.results.data import ResultData


def chart(results: ResultData, kind: str, point: int) -> alt.TopLevelMixin:
    found = figures(Points(results, point))
    available = {name: figure for figure in found for name in figure.kinds or [figure.kind]}
    kind = "rounds" if kind == "curves" else kind
    if kind not in available:
        raise InputError(f"these results have no {kind!r} chart. {suggestion(kind, available)}")
    drawing, slices = available[kind].draw(), available[kind].slices
    drawn = drawing.chart.properties(width=440, **(drawing.x_axis(kind) if drawing.x_axes else {}))
    drawn.data = {"values": records(drawing.frame)}
    drawn.config = theme(dashed=available[kind].dashed)
    drawn["height"] = drawn["height"] if drawn["height"] is not alt.Undefined else 290
    if not slices or len(slices.names) < 2:
        return drawn
    shown = [for_vega(name) or "as written" for name in slices.names.values()]
    menu = alt.binding_select(options=list(slices.names), labels=shown, name="At ")
    # The names are a parameter's value, so that users' text never becomes part of an expression.
    titles = alt.param(name="names", value=dict(zip(map(str, slices.names), shown, strict=True)))
    chosen = alt.param(name="chosen", value=slices.of_point[point], bind=menu)
    filtered = drawn.transform_filter(f"datum.{slices.field} == chosen").add_params(chosen, titles)
    return filtered.properties(title=alt.Title(alt.ExprRef("names[chosen]"), limit=440))
