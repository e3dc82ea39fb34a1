"""How much each client really counted, against its speed."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fedbatch.report.axes import client_axis
from fedbatch.report.figures import Drawing, Figure
from fedbatch.report.points import Points
from fedbatch.report.style import Series, markers
from fedbatch.report.vega_lite import layered, quantitative
from fedbatch.results.summary import Row

_MOST_DRAWN = 40
_TITLE = "share counted ÷ weight"


def figures(points: Points) -> Iterator[Figure]:
    def records(_: int, row: Row) -> Iterator[dict[str, Any]]:
        if not row.clients:
            return
        name = points.results.summary.problems[row.problem].client_name
        speed, weight, counted = map(
            np.array, (row.clients.speed, row.clients.weight, row.clients.counted)
        )
        for group in np.array_split(np.argsort(speed, kind="stable"), min(len(speed), _MOST_DRAWN)):
            yield {
                "client": name(int(group[0]))
                if len(group) == 1
                else f"{name(int(group[0]))} and {len(group) - 1:,} more",
                "speed": float(np.median(speed[group])),
                "value": counted[group].sum() / weight[group].sum(),
            }

    if (frame := points.frame(records)).empty or np.allclose(frame["value"], 1) & (
        frame["speed"].nunique() == 1
    ):
        return
    caption = (
        "Each client's share of the server's updates, over its weight in the objective. At 1 it counts as it should. "
        "A stale message counts after its discount, and each local step counts, unless the method corrects for that. "
        f"Clipping and robust rules are not allowed for. More than {_MOST_DRAWN} clients are grouped by speed."
    )
    yield Figure(
        "counted", "How much each client counted", caption, partial(_draw, points, frame), 14
    )


def _draw(points: Points, frame: pd.DataFrame) -> Drawing:
    series = Series(points.results, frame)
    scale = {"type": "log", "nice": False, "padding": 12}
    x = quantitative("speed", title="the client's speed", scale=scale)
    if frame["speed"].nunique() == 1:
        x = client_axis(frame["client"])
    base = series.layer(x=x, y=quantitative("value", title=_TITLE))
    dots = markers(base, 40, client="client", speed="speed", value=_TITLE)
    return Drawing(frame, layered(series.lines(base), dots))
