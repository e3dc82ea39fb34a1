"""Who wins where, over two swept keys."""

import math
import textwrap
from collections.abc import Iterator
from functools import partial

import pandas as pd

from fedbatch.base.numbers import times
from fedbatch.report.axes import category_axis
from fedbatch.report.figures import Drawing, Figure
from fedbatch.report.points import Points
from fedbatch.report.style import CHOSEN_FRAME, for_vega, looks, tips
from fedbatch.report.vega_lite import Layer, layered, nominal
from fedbatch.results.settings import point_name, setting_text
from fedbatch.results.sweep import swept_keys

_TIE, _FAILED = "no clear winner", "all diverged or blew up"
_LABELLED_COLUMNS = 8
_CAPTION = (
    "The clear winner at each point, and how many times higher the runner-up's error is. The "
    "chosen point has a frame."
)


def figures(points: Points) -> Iterator[Figure]:
    keys = swept_keys(points.results.rows)
    if len(keys) == 2 and points.results.summary.verdicts:
        yield Figure("winners", "Who wins", _CAPTION, partial(_draw, points, *keys), 1)


def _draw(points: Points, down: str, across: str) -> Drawing:
    results, numbers = points.results, {name: number for number, name in points.names.items()}
    stable = {row.point_name for row in results.rows if not (row.has_failed or row.is_baseline)}
    frame = pd.DataFrame(
        {
            "x": setting_text(verdict.point.get(across)),
            "y": setting_text(verdict.point.get(down)),
            "winner": verdict.winner or (_TIE if point_name(verdict.point) in stable else _FAILED),
            "lead": "" if math.isnan(verdict.lead) else times(verdict.lead, 2),
            "verdict": verdict.text[0],
            "at": numbers.get(point_name(verdict.point)),
        }
        for verdict in results.summary.verdicts
    )
    colours = {label: look.colour for label, look in looks(results).items()}
    colours |= {_TIE: "#dddddd", _FAILED: "#555555"}
    names = {name: for_vega(textwrap.fill(name, 32)) for name in frame["winner"]}
    scale = {"domain": list(names.values()), "range": [colours[name] for name in names]}
    labels = {"labelOverlap": True, "labelLimit": 90}
    base = Layer().encode(
        x=category_axis("x", across),
        y=nominal("y", title=down, sort=None, scale={"reverse": True}, axis=labels),
        tooltip=tips(verdict="the verdict", lead="runner-up's error"),
    )
    legend = {
        "title": None, "columns": 1, "symbolType": "square", "symbolSize": 100, "symbolStrokeWidth": 0,
    }  # fmt: skip
    fill = nominal("winner", scale=scale, legend=legend)
    chosen = base.where("datum.at === framed")
    layers = [
        base.encode(color=fill).mark("rect", stroke="#cccccc"),
        chosen.mark("rect", filled=False, stroke="#222222", strokeWidth=2.5)
        | {"name": CHOSEN_FRAME},
    ]
    if frame["x"].nunique() <= _LABELLED_COLUMNS and frame["y"].nunique() <= 2 * _LABELLED_COLUMNS:
        layers.append(
            base.encode(text=nominal("lead")).mark("text", color="white", fontWeight="bold")
        )
    chart = layered(*layers, params=[{"name": "framed", "value": points.chosen}])
    return Drawing(frame.assign(winner=frame["winner"].map(names)), chart)
