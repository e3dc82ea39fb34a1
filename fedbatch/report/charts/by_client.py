"""Each client's own test results."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd

from fedbatch.report.axes import OFF_SCALE, ValueAxis, client_axis
from fedbatch.report.client_tables import by_client_caption
from fedbatch.report.figures import Drawing, Figure, for_each_run
from fedbatch.report.points import Points
from fedbatch.report.style import Series, markers
from fedbatch.report.vega_lite import nominal
from fedbatch.results.settings import in_words
from fedbatch.results.summary import Row

_CLIENTS_DRAWN = 60


@for_each_run
def figures(points: Points) -> Iterator[Figure]:
    def records(_: int, row: Row) -> Iterator[dict[str, Any]]:
        problem = points.results.summary.problems[row.problem]
        for metric, values in row.by_client.items():
            for client, value in enumerate(values[:_CLIENTS_DRAWN]):
                if problem.test_rows and not math.isnan(value):
                    name, rows = problem.client_name(client), problem.test_rows[client]
                    yield {"metric": metric, "client": name, "rows": rows, "value": value}

    if (frame := points.frame(records)).empty:
        return
    ranking = {row.metric for row in points.rows.values()}
    names = sorted(set(frame["metric"]), key=lambda name: (name not in ranking, name))
    metrics = {name: partial(_draw, points, frame, name) for name in names}
    caption = (
        f"{by_client_caption(points.results.rows)} For up to {_CLIENTS_DRAWN} clients. {OFF_SCALE}"
    )
    title = "Each client's results"
    yield Figure("by_client", title, caption, metrics[names[0]], 38, metrics, dashed=False)


def _draw(points: Points, frame: pd.DataFrame, metric: str) -> Drawing:
    frame = frame[frame["metric"] == metric].drop(columns="metric")
    axis = ValueAxis(frame["value"], points.typical(frame, "value"), linear=metric != "test_loss")
    base = Series(points.results, frame).layer(
        x=client_axis(frame["client"], grid=True),
        xOffset=nominal("label", sort=None),
        y=axis.channel("value", in_words(metric)),
    )
    dots = markers(base, 45, client="client", rows="test rows", figure=in_words(metric))
    return Drawing(axis.pin(frame, "value"), dots)
