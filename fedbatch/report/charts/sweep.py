"""The final error along each swept key."""

import math
from collections.abc import Iterator
from functools import partial

import pandas as pd

from fedbatch.report.axes import OFF_SCALE, SPACED_LABELS, ValueAxis, category_axis, typical_errors
from fedbatch.report.figures import Drawing, Figure, kind_for
from fedbatch.report.points import Points, Slices
from fedbatch.report.style import Series, final_title, markers
from fedbatch.report.vega_lite import Spec, layered, nominal, quantitative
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
                slope = f"slope {fit.slope:z.2f}" if x == max(values) else ""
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
    base = series.layer(x=across, y=axis.channel("score", title))
    layers = [
        base.encode(y2={"field": "tail"}).mark("rule", opacity=0.5),
        series.lines(base),
        markers(base, 45, x="swept value", figure="result"),
    ]
    frame.loc[frame["score"] > axis.high, ["fitted", "slope"]] = math.nan, ""
    if frame["fitted"].notna().any():
        thin = base.where("isValid(datum.fitted)").encode(y=axis.channel("fitted", title))
        ranked = base.where("datum.slope").transform(
            {"window": [{"op": "row_number", "field": "", "as": "rank"}]}
        )
        words = ranked.encode(x={"value": "width"}, y={"value": 0}, text=nominal("slope"))
        layers += [
            thin.mark("line", strokeWidth=0.7, opacity=0.7, clip=True),
            words.mark("text", align="right", dx=-8, dy={"expr": "13 * datum.rank"}),
        ]
    return Drawing(axis.pin(frame, "score", "tail"), layered(*layers))


def _swept_axis(key: str, values: list[float], logarithmic: bool) -> Spec:
    ticks = sorted(set(values))
    marks = SPACED_LABELS | {"values": ticks, "format": ".6~g"} if len(ticks) <= 12 else {}
    kind = "log" if logarithmic else "linear"
    scale = {"type": kind, "domain": [ticks[0], ticks[-1]], "nice": False, "padding": 12}
    return quantitative("x", title=key, scale=scale, axis=marks)
