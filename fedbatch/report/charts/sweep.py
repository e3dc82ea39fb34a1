"""The final error along each swept key."""

import math
from collections.abc import Iterator
from functools import partial

import altair as alt
import pandas as pd

from fedbatch.report.axes import OFF_SCALE, ValueAxis, category_axis, typical_errors
from fedbatch.report.figures import Drawing, Figure, kind_for
from fedbatch.report.points import Points, Slices
from fedbatch.report.style import Series, final_title, markers
from fedbatch.results.data import ResultData
from fedbatch.results.settings import point_name, setting_text
from fedbatch.results.sweep import Line, is_number, lines_along, swept_keys

_CAPTION = (
    "The statistic that strategies are ranked by. Bars reach to the furthest tail quantile "
    f"measured. On a log axis, thin lines are the fitted slopes. {OFF_SCALE}"
)


def figures(points: Points) -> Iterator[Figure]:
    rows = list(filter(points.is_on_scale, points.results.rows))
    for position, key in enumerate(swept_keys(rows)):
        if len({repr(row.point[key]) for row in rows if key in row.point}) > 1:
            every = lines_along(rows, key)
            place = {row.point_name: n for n, line in enumerate(every) for row in line.rows}
            of_point = {point: place.get(name, 0) for point, name in points.names.items()}
            lines = {n: every[n] for n in of_point.values()}
            slices = Slices("line", {n: point_name(every[n].fixed) for n in lines}, of_point)
            kind = kind_for("sweep", key) if position else "sweep"
            draw = partial(_draw, points.results, key, lines)
            yield Figure(kind, f"The result against {key}", _CAPTION, draw, 5, slices=slices)


def _draw(results: ResultData, key: str, lines: dict[int, Line]) -> Drawing:
    drawn = [row for line in lines.values() for row in line.rows]
    values = [row.point[key] for row in drawn]
    numeric = all(map(is_number, values))
    logarithmic = numeric and min(values) > 0 and max(values) >= 4 * min(values)
    fits = {(point_name(f.fixed), f.label): f for f in results.summary.slopes if f.key == key}
    records, higher = [], drawn[0].higher_is_better
    for number, line in lines.items():
        for row in line.rows:
            x, fitted, slope = row.point[key], math.nan, ""
            if logarithmic and (fit := fits.get((point_name(line.fixed), row.label))):
                fitted = math.exp(min(fit.intercept + fit.slope * math.log(x), 700))
                slope = f"slope {fit.slope:.2f}" if x == max(values) else ""
            tails = [tail.value for tail in row.ranked.tail if abs(tail.value) > 0]
            furthest = (min if higher else max)(tails, default=row.score)
            at = x if numeric else setting_text(x)
            records.append((number, row.label, at, row.score, furthest, fitted, slope))
    frame = pd.DataFrame(
        records, columns=["line", "label", "x", "score", "tail", "fitted", "slope"]
    )
    axis = ValueAxis(frame[["score", "tail"]], typical_errors(dict(enumerate(drawn))), higher)
    series, title = Series(results, frame), final_title(row.metric for row in drawn)
    across = _swept_axis(key, values, logarithmic) if numeric else category_axis("x", key)
    base = series.chart(x=across, y=axis.y("score", title))
    layers = [
        base.mark_rule(opacity=0.5).encode(y2="tail:Q"),
        series.lines(base),
        markers(base, 45, x="swept value", figure="result"),
    ]
    frame.loc[frame["score"] > axis.high, ["fitted", "slope"]] = math.nan, ""
    if frame["fitted"].notna().any():
        thin = base.transform_filter("isValid(datum.fitted)").encode(y=axis.y("fitted", title))
        ranked = base.transform_filter("datum.slope").transform_window(rank="row_number()")
        words = ranked.mark_text(align="right", dx=-8, dy=alt.ExprRef("13 * datum.rank"))
        layers += [
            thin.mark_line(strokeWidth=0.7, opacity=0.7, clip=True),
            words.encode(x=alt.value("width"), y=alt.value(0), text="slope:N"),
        ]
    return Drawing(axis.pin(frame, "score", "tail"), alt.layer(*layers))


def _swept_axis(key: str, values: list[float], logarithmic: bool) -> alt.X:
    ticks = sorted(set(values))
    marks = alt.Axis(values=ticks, format=".6~g", labelOverlap="greedy", labelSeparation=4)
    scale = alt.Scale(domain=[ticks[0], ticks[-1]], nice=False, padding=12)
    scale["type"] = "log" if logarithmic else "linear"
    return alt.X("x:Q", title=key, scale=scale, axis=marks if len(ticks) <= 12 else alt.Axis())
