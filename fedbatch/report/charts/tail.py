"""How bad the worst runs are: the survival function of the final error."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from fedbatch.base.numbers import number
from fedbatch.base.statistics import Values, quantile
from fedbatch.report.axes import (
    OFF_SCALE_SIDEWAYS,
    ValueAxis,
    typical_errors,
)
from fedbatch.report.figures import Drawing, Figure
from fedbatch.report.points import Points
from fedbatch.report.style import Series, in_words, markers, role_marks
from fedbatch.results.data import ResultData
from fedbatch.results.ranking import (
    all_trials,
    is_better_higher,
)
from fedbatch.results.summary import Row

_LEVELS = 40
_SHAPES = {"exact law": "stroke", "estimate": "diamond"}
_CAPTIONS = {
    "measured": "The share of runs that end at least this badly. A measured line has a band of 95% "
    "intervals, and stops at its worst trial.",
    "exact law": "A thin line is the exact law.",
    "estimate": "A diamond is an estimate by subset simulation, on a bar over its repeats.",
}


def figures(results: ResultData, points: Points) -> list[Figure]:
    frame = pd.DataFrame(
        {"point": points.of_cell[cell], "label": row["label"], **record}
        for cell, row in points.rows.items()
        for record in (*_measured(row, results._finals[cell][row["metric"]]), *_beyond(row))
    )
    if frame.empty:
        return []
    caption = " ".join([*(_CAPTIONS[role] for role in frame["role"].unique()), OFF_SCALE_SIDEWAYS])
    return [
        Figure(
            "tail", "The tail", caption, partial(_draw, results, points, frame), 30, points.slices
        )
    ]


def _measured(row: Row, errors: Values) -> Iterator[dict[str, Any]]:
    sign = -1 if is_better_higher(row, row["metric"]) else 1
    ordered, n = np.sort(sign * errors), all_trials(row)
    for count in (
        np.unique(np.geomspace(1, max(0.9 * n, 1), _LEVELS).round().astype(int)) if n > 2 else ()
    ):
        # The count-th worst trial, and the interval of the quantile that it estimates.
        found = quantile(ordered, (count - 0.5) / n) | {"value": ordered[n - count]}
        # With several instances the band would take the trials for independent.
        bounded = n == row["trials"] and np.isfinite([found["low"], found["high"]]).all()
        yield {"role": "measured", "share": count / n, "bounded": bool(bounded)} | {
            key: sign * v for key, v in found.items()
        }


def _beyond(row: Row) -> Iterator[dict[str, Any]]:
    """Yield the exact law and the estimates."""
    if "exact" in row and row["metric"] == "suboptimality":
        for value, share in zip(row["exact"]["values"], row["exact"]["shares"], strict=True):
            if share:
                yield {
                    "role": "exact law",
                    "share": share,
                    "value": value,
                    "low": value,
                    "high": value,
                }
    for tail in row["final"][row["metric"]]["tail"]:
        if repeats := list(map(number, tail.get("estimates", []))):
            ends = {"low": min(repeats), "high": max(repeats)}
            yield {
                "role": "estimate",
                "share": tail["delta"],
                "value": number(tail["estimate"]),
                **ends,
            }


def _draw(results: ResultData, points: Points, frame: pd.DataFrame) -> Drawing:
    series, shares = Series(results, frame), ValueAxis(frame["share"])
    axis = ValueAxis(frame["value"], typical_errors(points.rows))
    x = axis.channel(
        "final " + " or ".join({in_words(row["metric"]): 0 for row in points.rows.values()})
    )
    base = alt.Chart().encode(
        x=alt.X("value:Q", **x),
        y=alt.Y("share:Q", **shares.channel("share of runs at least this bad")),
        color=series.colour,
    )
    measured, exact, estimate = (
        base.transform_filter(f"datum.role == '{role}'") for role in _CAPTIONS
    )
    ends: Any = {"x": alt.X("low:Q", **x), "x2": "high:Q"}
    band = base.transform_filter("datum.bounded").mark_area(orient="horizontal", opacity=0.16)
    shapes = {role: shape for role, shape in _SHAPES.items() if role in set(frame["role"])}
    chart = alt.layer(
        band.encode(**ends),
        series.lines(measured.encode(order="share:Q")),
        exact.mark_line(strokeWidth=0.7).encode(order="share:Q"),
        estimate.mark_rule().encode(**ends),
        role_marks(base, shapes, "estimate"),
        markers(base, role="basis", share="share of runs", figure="value"),
    ).resolve_scale(shape="independent")
    return Drawing(axis.pin(frame, "value", "low", "high", sideways=True), chart)
