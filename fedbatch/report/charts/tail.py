"""How bad the worst runs are: the survival function of the final error."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fedbatch.base.statistics import Values, quantile
from fedbatch.report.axes import OFF_SCALE_SIDEWAYS, ValueAxis, typical_errors
from fedbatch.report.figures import Drawing, Figure
from fedbatch.report.points import Points
from fedbatch.report.style import Series, final_title, markers, role_marks
from fedbatch.report.vega_lite import layered, quantitative
from fedbatch.results.summary import Row

_LEVELS = 40
_SHAPES = {"exact law": "stroke", "estimate": "diamond"}
_CAPTIONS = {
    "measured": "The share of runs that end at least this badly. A measured line has a band of 95% "
    "intervals, and stops at its worst trial.",
    "exact law": "A thin line is the exact law, which is computed without trials.",
    "estimate": "A diamond is an estimate from a search for rare runs (subset simulation), on a bar over its repeats.",
}


def figures(points: Points) -> Iterator[Figure]:
    finals = points.results.finals
    frame = points.frame(
        lambda cell, r: (
            [*_measured(r, finals[cell][r.metric]), *_computed(r)] * points.is_on_scale(r)
        )
    )
    if not frame.empty:
        roles = [_CAPTIONS[role] for role in frame["role"].unique()]
        caption = " ".join([*roles, OFF_SCALE_SIDEWAYS])
        yield Figure("tail", "The tail", caption, partial(_draw, points, frame), 30)


def _measured(row: Row, errors: Values) -> Iterator[dict[str, Any]]:
    sign = -1 if row.higher_is_better else 1
    ordered, n = np.sort(sign * errors), row.all_trials
    counts = np.unique(np.geomspace(1, max(0.9 * n, 1), _LEVELS).round().astype(int))
    for count in counts if n > 2 else ():
        # The count-th worst trial, and the interval of the quantile that it estimates.
        found = quantile(ordered, (count - 0.5) / n)
        # With several instances the band would take the trials for independent.
        bounded = n == row.trials and np.isfinite([found.low, found.high]).all()
        values = sign * ordered[n - count], sign * found.low, sign * found.high
        yield _record("measured", count / n, *values) | {"bounded": bool(bounded)}


def _computed(row: Row) -> Iterator[dict[str, Any]]:
    """Yield the exact law and the estimates."""
    if row.exact and row.metric == "suboptimality":
        for value, share in zip(row.exact.values, row.exact.shares, strict=True):
            if share:
                yield _record("exact law", share, value, value, value)
    for tail in row.ranked.tail:
        if repeats := tail.estimates:
            yield _record("estimate", tail.delta, tail.estimate, min(repeats), max(repeats))


def _record(role: str, share: float, value: float, low: float, high: float) -> dict[str, Any]:
    return {"role": role, "share": share, "value": value, "low": low, "high": high}


def _draw(points: Points, frame: pd.DataFrame) -> Drawing:
    series, shares = Series(points.results, frame), ValueAxis(frame["share"])
    axis = ValueAxis(frame["value"], typical_errors(points.rows))
    title = final_title(row.metric for row in points.rows.values() if points.is_on_scale(row))
    y = shares.channel("share", "share of runs at least this bad")
    base = series.layer(x=axis.channel("value", title), y=y)
    measured, exact, estimate = (base.where(f"datum.role == '{role}'") for role in _CAPTIONS)
    ends = {"x": axis.channel("low", title), "x2": {"field": "high"}}
    band = base.where("datum.bounded").encode(**ends)
    shapes = {role: shape for role, shape in _SHAPES.items() if role in set(frame["role"])}
    chart = layered(
        band.mark("area", orient="horizontal", opacity=0.16),
        series.lines(measured.encode(order=quantitative("share"))),
        exact.encode(order=quantitative("share")).mark("line", strokeWidth=0.7),
        estimate.encode(**ends).mark("rule"),
        role_marks(base, shapes, "estimate"),
        markers(base, role="basis", share="share of runs", figure="value"),
        resolve={"scale": {"shape": "independent"}},
    )
    return Drawing(axis.pin(frame, "value", "low", "high", sideways=True), chart)
