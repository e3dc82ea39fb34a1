"""The high-probability bounds over the measured quantile."""

from functools import partial
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from fedbatch.base.numbers import number, percent
from fedbatch.report.figures import Figure
from fedbatch.report.points import Points
from fedbatch.report.style import COMPACT, Series, ValueAxis, chart_of, markers, role_dashes
from fedbatch.report.theory_tables import BOUND_NAMES
from fedbatch.results.data import ResultData

_ROLES = ["measured", "least bound", "published bound"]


def _lines(curve: dict[str, Any]) -> dict[str, Any]:
    """Chernoff's bound is known at the last round alone, so it is no part of the least line."""
    along = [
        list(map(number, curve[name])) for name in curve.keys() & BOUND_NAMES.keys() - {"chernoff"}
    ]
    least = np.min(along, axis=0) if along else []
    lines = dict(zip(_ROLES, (curve["measured"], least, curve.get("published", [])), strict=True))
    return lines | {"Chernoff's bound": curve.get("chernoff", [])}


def figures(results: ResultData) -> list[Figure]:
    points = Points(results)
    bounded = {cell: row for cell, row in points.rows.items() if row["bounds"].get("curve")}
    records = [
        {
            "point": points.of_cell[cell],
            "label": row["label"],
            "role": role,
            "round": k,
            "value": number(value),
        }
        for cell, row in bounded.items()
        for role, line in _lines(row["bounds"]["curve"]).items()
        for k, value in zip(row["bounds"]["curve"]["round"], line, strict=False)
        if value is not None
    ]
    if not records:
        return []
    bounds = next(iter(bounded.values()))["bounds"]
    caption = (
        f"The {percent(1 - bounds['curve']['delta'])} quantile, under what the theory promises with "
        "that probability. A ring marks Chernoff's bound at the last round. A strategy "
        "is drawn only where the conditions hold."
    )
    draw = partial(_draw, results, pd.DataFrame(records), bounds["metric"])
    return [Figure("bounds", "Theory against measurement", caption, draw, 32, points)]


def _draw(results: ResultData, frame: pd.DataFrame, metric: str) -> Any:
    series, axis = Series(results), ValueAxis(frame["value"])
    base = chart_of(axis.pin(frame, "value")).encode(
        x=alt.X(
            "round:Q",
            title="rounds",
            scale=alt.Scale(type="log", nice=False),
            axis=alt.Axis(labelExpr=COMPACT, tickCount=5),
        ),
        y=alt.Y("value:Q", **axis.channel(metric)),
        color=series.colour,
    )
    is_ring = alt.FieldOneOfPredicate(field="role", oneOf=["Chernoff's bound"])
    lines = series.lines(base.transform_filter(~is_ring)).encode(strokeDash=role_dashes(_ROLES))
    rings = base.transform_filter(is_ring).mark_point(size=90).encode(opacity=series.opacity())
    return alt.layer(
        lines,
        rings,
        markers(base, series, ["role:N", "round:Q", alt.Tooltip("exact:N", title="value")]),
    )
