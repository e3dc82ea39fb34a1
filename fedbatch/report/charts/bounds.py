"""The high-probability bounds over the measured quantile."""

from functools import partial
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from fedbatch.base.numbers import number, percent
from fedbatch.report.axes import (
    ValueAxis,
    counting_axis,
)
from fedbatch.report.figures import Drawing, Figure
from fedbatch.report.points import Points
from fedbatch.report.style import Series, in_words, markers, role_dashes, role_marks
from fedbatch.report.theory_tables import BOUND_NAMES
from fedbatch.results.data import ResultData

_ROLES = ["measured", "least bound", "published bound"]
_CHERNOFF = "Chernoff's bound"


def _lines(curve: dict[str, Any]) -> dict[str, Any]:
    """Chernoff's bound is known at the last round alone, so it is no part of the least line."""
    along = [
        list(map(number, curve[name])) for name in curve.keys() & BOUND_NAMES.keys() - {"chernoff"}
    ]
    least = np.min(along, axis=0) if along else []
    lines = dict(zip(_ROLES, (curve["measured"], least, curve.get("published", [])), strict=True))
    return lines | {_CHERNOFF: curve.get("chernoff", [])}


def figures(results: ResultData, points: Points) -> list[Figure]:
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
        "that probability. A strategy is drawn only where the conditions hold."
    )
    draw = partial(_draw, results, pd.DataFrame(records), bounds["metric"])
    title = "Theory against measurement"
    return [Figure("bounds", title, caption, draw, 32, points.slices, dashes_strategies=False)]


def _draw(results: ResultData, frame: pd.DataFrame, metric: str) -> Drawing:
    first = frame["round"] == frame["round"].min()
    promised = frame["role"].isin(_ROLES[1:])
    least_start = frame.loc[first & ~promised, "value"].min()
    axis = ValueAxis(frame["value"], [least_start, *frame.loc[promised, "value"]])
    base = alt.Chart().encode(
        x=counting_axis("round", "rounds", logarithmic=True),
        y=alt.Y("value:Q", **axis.channel(in_words(metric))),
        color=Series(results, frame).colour,
    )
    roles = [role for role in _ROLES if role in set(frame["role"])]
    lines = base.mark_line().encode(strokeDash=role_dashes(roles))
    rings = role_marks(
        base, {_CHERNOFF: "circle"} if _CHERNOFF in set(frame["role"]) else {}, _CHERNOFF
    )
    hover = markers(base, role="line", round="rounds", figure="value")
    return Drawing(
        axis.pin(frame, "value"), alt.layer(lines, rings, hover).resolve_scale(shape="independent")
    )
