"""The final error along each swept key."""

import math
from functools import partial
from typing import Any

import altair as alt
import pandas as pd

from fedbatch.base.numbers import number
from fedbatch.report.figures import Figure, kind_for
from fedbatch.report.points import MAX_POINTS, with_menu
from fedbatch.report.style import OFF_SCALE, WIDTH, Series, ValueAxis, chart_of, markers
from fedbatch.results.data import ResultData
from fedbatch.results.ranking import is_number, lines_along, score
from fedbatch.results.table import point_name, setting_text, swept_keys


def figures(results: ResultData) -> list[Figure]:
    caption = (
        "The statistic that strategies are ranked by. Bars reach up to the furthest tail quantile "
        f"measured. On a log axis, thin lines are the fitted slopes. {OFF_SCALE}"
    )
    return [
        Figure(
            "sweep" if position == 0 else kind_for("sweep", key),
            f"Error against {key}",
            caption,
            partial(_draw, results, key),
            5,
        )
        for position, key in enumerate(swept_keys(results.summary["results"]))
    ]


def _draw(results: ResultData, key: str) -> Any:
    lines = lines_along(results.summary["results"], key)[:MAX_POINTS]
    values = [row["point"][key] for _, rows in lines for row in rows]
    numeric = all(map(is_number, values))
    logarithmic = numeric and min(values) > 0 and max(values) >= 4 * min(values)
    fits = {
        (point_name(fit["fixed"]), fit["label"]): fit
        for fit in results.summary["slopes"]
        if fit["key"] == key
    }
    records = []
    for line, (fixed, rows) in enumerate(lines):
        for row in rows:
            x, fit = row["point"][key], logarithmic and fits.get((point_name(fixed), row["label"]))
            tails = [number(t["value"]) for t in row["final"][row["metric"]]["tail"] if t["value"]]
            records.append(
                {
                    "line": line,
                    "label": row["label"],
                    "x": x if numeric else setting_text(x),
                    "score": score(row),
                    "tail": max(tails, default=score(row)),
                    "fitted": math.exp(min(fit["intercept"] + fit["slope"] * math.log(x), 700))
                    if fit
                    else math.nan,
                    "slope": f"slope {fit['slope']:.2f}" if fit and x == max(values) else "",
                }
            )
    frame, series = pd.DataFrame(records), Series(results)
    axis = ValueAxis(frame[["score", "tail"]])
    title = "final " + " or ".join({row["metric"]: 0 for _, rows in lines for row in rows})
    if numeric:
        ticks = sorted(set(values))
        marks = (
            alt.Axis(values=ticks, format=".6~g", labelOverlap=True)
            if len(ticks) <= 12
            else alt.Axis()
        )
        scale = alt.Scale(type="log" if logarithmic else "linear", nice=False, padding=12)
        across = alt.X("x:Q", title=key, scale=scale, axis=marks)
    else:
        across = alt.X("x:N", title=key, sort=None, axis=alt.Axis(labelAngle=-20))
    base = chart_of(axis.pin(frame, "score", "tail")).encode(
        x=across, y=alt.Y("score:Q", **axis.channel(title)), color=series.colour
    )
    tooltip = [alt.Tooltip("x:N", title="value"), alt.Tooltip("exact:N", title="error")]
    layers = [
        base.mark_rule().encode(y2="tail:Q", opacity=series.opacity(0.5)),
        series.lines(base),
        markers(base, series, tooltip, size=45),
    ]
    if frame["fitted"].notna().any():
        fitted = base.transform_filter("isValid(datum.fitted)").encode(
            y=alt.Y("fitted:Q", **axis.channel(title))
        )
        ranked = base.transform_filter("datum.slope").transform_window(rank="row_number()")
        words = ranked.mark_text(align="right", dy=alt.ExprRef("14 * datum.rank")).encode(
            x=alt.value(WIDTH - 8), y=alt.value(0), text="slope:N", opacity=series.opacity()
        )
        layers += [
            fitted.mark_line(strokeWidth=0.7, clip=True).encode(opacity=series.opacity(0.7)),
            words,
        ]
    return with_menu(
        alt.layer(*layers), "line", {i: point_name(fixed) for i, (fixed, _) in enumerate(lines)}
    )
