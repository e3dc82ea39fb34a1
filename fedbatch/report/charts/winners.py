"""Who wins where, over two swept keys."""

import math
import textwrap
from functools import partial

import altair as alt
import pandas as pd

from fedbatch.base.numbers import number, times
from fedbatch.report.axes import (
    category_axis,
)
from fedbatch.report.figures import Drawing, Figure
from fedbatch.report.points import Points
from fedbatch.report.style import for_vega, looks, tips
from fedbatch.results.data import ResultData
from fedbatch.results.ranking import (
    has_failed,
)
from fedbatch.results.table import point_name, setting_text, swept_keys

_TIE, _FAILED = "no clear difference", "all diverged or blew up"
_LABELLED_COLUMNS = 8


def figures(results: ResultData, points: Points) -> list[Figure]:
    keys = swept_keys(results.summary["results"])
    if len(keys) != 2 or not results.summary["verdicts"]:
        return []
    caption = (
        "The clear winner at each point, and how many times higher the runner-up's error is. The "
        "chosen point has a frame."
    )
    return [Figure("winners", "Who wins", caption, partial(_draw, results, points, *keys), 1)]


def _draw(results: ResultData, points: Points, down: str, across: str) -> Drawing:
    sound = {point_name(row["point"]) for row in results.summary["results"] if not has_failed(row)}
    numbers = {name: number for number, name in points.names.items()}
    frame = pd.DataFrame(
        {
            "x": setting_text(verdict["point"].get(across)),
            "y": setting_text(verdict["point"].get(down)),
            "winner": verdict["winner"]
            or (_TIE if point_name(verdict["point"]) in sound else _FAILED),
            "lead": ""
            if math.isnan(number(verdict["lead"]))
            else times(number(verdict["lead"]), 2),
            "verdict": verdict["text"][0],
            "at": numbers.get(point_name(verdict["point"])),
        }
        for verdict in results.summary["verdicts"]
    )
    colours = {label: look.colour for label, look in looks(results).items()}
    colours |= {_TIE: "#dddddd", _FAILED: "#555555"}
    names = {name: for_vega(textwrap.fill(name, 32)) for name in frame["winner"]}
    scale = alt.Scale(domain=list(names.values()), range=[colours[name] for name in names])
    base = alt.Chart().encode(
        x=category_axis("x", across),
        y=alt.Y(
            "y:N",
            title=down,
            sort=None,
            scale=alt.Scale(reverse=True),
            axis=alt.Axis(labelOverlap=True, labelLimit=90),
        ),
        tooltip=tips(verdict="the verdict", lead="runner-up's error"),
    )
    legend = alt.Legend(
        title=None, columns=1, symbolType="square", symbolSize=100, symbolStrokeWidth=0
    )
    layers = [
        base.mark_rect(stroke="#cccccc").encode(
            color=alt.Color("winner:N", scale=scale, legend=legend)
        ),
        base.transform_filter("datum.at === framed").mark_rect(
            filled=False, stroke="#222222", strokeWidth=2.5
        ),
    ]
    if frame["x"].nunique() <= _LABELLED_COLUMNS and frame["y"].nunique() <= 2 * _LABELLED_COLUMNS:
        layers.append(base.mark_text(color="white", fontWeight="bold").encode(text="lead:N"))
    chart = alt.layer(*layers).add_params(alt.param(name="framed", value=points.chosen))
    return Drawing(frame.assign(winner=frame["winner"].map(names)), chart)
