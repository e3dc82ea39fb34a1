"""The high-probability bounds over the measured quantile."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fedbatch.base.numbers import percent
from fedbatch.report.axes import ValueAxis, counting_axis
from fedbatch.report.figures import Drawing, Figure, for_each_run
from fedbatch.report.points import Points
from fedbatch.report.style import Series, markers, role_lines, role_marks
from fedbatch.report.vega_lite import layered
from fedbatch.results.settings import in_words
from fedbatch.results.summary import BoundCurve

_ROLES = ["measured", "least bound", "published bound"]
_CHERNOFF = "Chernoff's bound"


@for_each_run
def figures(points: Points) -> Iterator[Figure]:
    frame = points.frame(lambda _, row: _records(row.bounds.curve))
    if frame.empty:
        return
    bounds = next(row.bounds for row in points.rows.values() if row.bounds.curve.round)
    caption = (
        f"The {percent(1 - bounds.curve.delta)} quantile, under what the theory promises with "
        "that probability. A strategy is drawn only where the conditions hold."
    )
    draw = partial(_draw, points, frame, bounds.metric)
    yield Figure("bounds", "Theory against measurement", caption, draw, 32, dashed=False)


def _records(curve: BoundCurve) -> Iterator[dict[str, Any]]:
    # Chernoff's bound is known at the last round alone, so it is no part of the least line.
    along = list(filter(None, (curve.published, curve.sharp, curve.moment, curve.anchored)))
    lines = curve.measured, np.min(along, axis=0) if along else [], curve.published, curve.chernoff
    for role, line in zip([*_ROLES, _CHERNOFF], lines, strict=True):
        for k, value in zip(curve.round, line, strict=False):
            if not math.isnan(value):
                yield {"role": role, "round": k, "value": value}


def _draw(points: Points, frame: pd.DataFrame, metric: str) -> Drawing:
    first, drawn = frame["round"] == frame["round"].min(), set(frame["role"])
    promised = frame["role"].isin(_ROLES[1:])
    least_start = frame.loc[first & ~promised, "value"].min()
    axis = ValueAxis(frame["value"], [least_start, *frame.loc[promised, "value"]])
    x = counting_axis("round", "rounds", logarithmic=True)
    y = axis.channel("value", in_words(metric))
    base = Series(points.results, frame).layer(x=x, y=y)
    chart = layered(
        role_lines(base, [role for role in _ROLES if role in drawn]),
        role_marks(base, {_CHERNOFF: "circle"} if _CHERNOFF in drawn else {}, _CHERNOFF),
        markers(base, role="line", round="rounds", figure="value"),
        resolve={"scale": {"shape": "independent"}},
    )
    return Drawing(axis.pin(frame, "value"), chart)
