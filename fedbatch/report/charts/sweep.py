"""The final error along each swept key."""

import math
from functools import partial
from typing import Any

import altair as alt
import pandas as pd

from fedbatch.base.numbers import number
from fedbatch.report.axes import (
    OFF_SCALE,
    ValueAxis,
    category_axis,
    typical_errors,
)
from fedbatch.report.figures import Drawing, Figure, kind_for
from fedbatch.report.points import Points, Slices
from fedbatch.report.style import Series, in_words, markers
from fedbatch.results.data import ResultData
from fedbatch.results.ranking import (
    is_better_higher,
    is_number,
    lines_along,
    score,
)
from fedbatch.results.summary import Row
from fedbatch.results.table import point_name, setting_text, swept_keys

Line = tuple[dict[str, Any], list[Row]]
"""Has the other swept keys' values, and the rows that share them."""


def figures(results: ResultData, points: Points) -> list[Figure]:
    caption = (
        "The statistic that strategies are ranked by. Bars reach to the furthest tail quantile "
        f"measured. On a log axis, thin lines are the fitted slopes. {OFF_SCALE}"
    )
    rows, found = results.summary["results"], []
    for position, key in enumerate(swept_keys(rows)):
        if len({repr(row["point"][key]) for row in rows if key in row["point"]}) > 1:
            every = lines_along(rows, key)
            place = {point_name(row["point"]): n for n, (_, own) in enumerate(every) for row in own}
            of_point = {point: place.get(name, 0) for point, name in points.names.items()}
            lines = {n: every[n] for n in of_point.values()}
            slices = Slices(
                "line", {n: point_name(fixed) for n, (fixed, _) in lines.items()}, of_point
            )
            kind = kind_for("sweep", key) if position else "sweep"
            draw = partial(_draw, results, key, lines)
            found.append(Figure(kind, f"The result against {key}", caption, draw, 5, slices))
    return found


def _draw(results: ResultData, key: str, lines: dict[int, Line]) -> Drawing:
    drawn = dict(enumerate(row for _, rows in lines.values() for row in rows))
    values = [row["point"][key] for row in drawn.values()]
    numeric = all(map(is_number, values))
    logarithmic = numeric and min(values) > 0 and max(values) >= 4 * min(values)
    fits = {
        (point_name(fit["fixed"]), fit["label"]): fit
        for fit in results.summary["slopes"]
        if fit["key"] == key
    }
    records, higher = [], is_better_higher(drawn[0], drawn[0]["metric"])
    for line, (fixed, rows) in lines.items():
        for row in rows:
            x, fit = row["point"][key], logarithmic and fits.get((point_name(fixed), row["label"]))
            tails = [number(t["value"]) for t in row["final"][row["metric"]]["tail"] if t["value"]]
            records.append(
                {
                    "line": line,
                    "label": row["label"],
                    "x": x if numeric else setting_text(x),
                    "score": score(row),
                    "tail": (min if higher else max)(tails, default=score(row)),
                    "fitted": math.exp(min(fit["intercept"] + fit["slope"] * math.log(x), 700))
                    if fit
                    else math.nan,
                    "slope": f"slope {fit['slope']:.2f}" if fit and x == max(values) else "",
                }
            )
    frame, ticks = pd.DataFrame(records), sorted(set(values)) if numeric else []
    series, axis = (
        Series(results, frame),
        ValueAxis(frame[["score", "tail"]], typical_errors(drawn), higher),
    )
    y = axis.channel("final " + " or ".join({in_words(row["metric"]): 0 for row in drawn.values()}))
    if numeric:
        marks = (
            alt.Axis(values=ticks, format=".6~g", labelOverlap="greedy", labelSeparation=4)
            if len(ticks) <= 12
            else alt.Axis()
        )
        scale = alt.Scale(
            type="log" if logarithmic else "linear",
            domain=[ticks[0], ticks[-1]],
            nice=False,
            padding=12,
        )
        across = alt.X("x:Q", title=key, scale=scale, axis=marks)
    else:
        across = category_axis("x", key)
    base = alt.Chart().encode(x=across, y=alt.Y("score:Q", **y), color=series.colour)
    layers = [
        base.mark_rule(opacity=0.5).encode(y2="tail:Q"),
        series.lines(base),
        markers(base, 45, x="swept value", figure="result"),
    ]
    frame.loc[frame["score"] > axis.high, ["fitted", "slope"]] = math.nan, ""
    if frame["fitted"].notna().any():
        fitted = base.transform_filter("isValid(datum.fitted)").encode(y=alt.Y("fitted:Q", **y))
        ranked = base.transform_filter("datum.slope").transform_window(rank="row_number()")
        words = ranked.mark_text(align="right", dx=-8, dy=alt.ExprRef("13 * datum.rank"))
        layers += [
            fitted.mark_line(strokeWidth=0.7, opacity=0.7, clip=True),
            words.encode(x=alt.value("width"), y=alt.value(0), text="slope:N"),
        ]
    return Drawing(axis.pin(frame, "score", "tail"), alt.layer(*layers))
