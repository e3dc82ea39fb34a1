"""Who wins where, over two swept keys."""

import math
from functools import partial
from typing import Any

import altair as alt
import pandas as pd

from fedbatch.base.numbers import number, times
from fedbatch.report.figures import Figure
from fedbatch.report.style import chart_of, colours
from fedbatch.results.data import ResultData
from fedbatch.results.ranking import has_failed
from fedbatch.results.table import point_name, setting_text, swept_keys

_TIE, _FAILED = "no clear difference", "all diverged or blew up"
_LABELLED_COLUMNS = 10


def figures(results: ResultData) -> list[Figure]:
    keys = swept_keys(results.summary["results"])
    if len(keys) != 2 or not results.summary["verdicts"]:
        return []
    caption = "The clear winner at each point, and how many times higher the runner-up's error is."
    return [Figure("winners", "Who wins", caption, partial(_draw, results, *keys), 1)]


def _draw(results: ResultData, down: str, across: str) -> Any:
    sound = {point_name(row["point"]) for row in results.summary["results"] if not has_failed(row)}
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
        }
        for verdict in results.summary["verdicts"]
    )
    palette = {
        name: c
        for name, c in (colours(results) | {_TIE: "#dddddd", _FAILED: "#333333"}).items()
        if name in set(frame["winner"])
    }
    base = chart_of(frame).encode(
        x=alt.X("x:N", title=across, sort=None, axis=alt.Axis(labelAngle=0, labelOverlap=True)),
        y=alt.Y(
            "y:N",
            title=down,
            sort=None,
            scale=alt.Scale(reverse=True),
            axis=alt.Axis(labelOverlap=True),
        ),
        tooltip=["verdict:N", "lead:N"],
    )
    scale = alt.Scale(domain=list(palette), range=list(palette.values()))
    legend = alt.Legend(title=None, orient="bottom", columns=3)
    tiles = base.mark_rect(stroke="white").encode(
        color=alt.Color("winner:N", scale=scale, legend=legend)
    )
    if frame["x"].nunique() > _LABELLED_COLUMNS or frame["y"].nunique() > 2 * _LABELLED_COLUMNS:
        return tiles
    return tiles + base.mark_text(color="white", fontWeight="bold").encode(text="lead:N")
