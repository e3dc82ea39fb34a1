"""Each client's own test results."""

from functools import partial

import altair as alt
import pandas as pd

from fedbatch.base.numbers import number
from fedbatch.report.axes import (
    OFF_SCALE,
    ValueAxis,
    client_axis,
    sound_cells,
)
from fedbatch.report.figures import Drawing, Figure
from fedbatch.report.points import Points
from fedbatch.report.style import Series, in_words, markers
from fedbatch.results.data import ResultData

_CLIENTS_DRAWN = 60


def figures(results: ResultData, points: Points) -> list[Figure]:
    found = []
    for cell, row in points.rows.items():
        problem = results.summary["problems"][row["problem"]]
        found += [
            {"point": points.of_cell[cell], "label": row["label"], "metric": metric, "cell": cell}
            | {"client": problem["names"][client] if problem["names"] else str(client)}
            | {"rows": problem["test_rows"][client], "value": number(value)}
            for metric, values in row["by_client"].items()
            for client, value in enumerate(values[:_CLIENTS_DRAWN])
            if value is not None
        ]
    if not found:
        return []
    frame, ranking = pd.DataFrame(found), {row["metric"] for row in points.rows.values()}
    names = sorted(set(frame["metric"]), key=lambda name: (name not in ranking, name))
    metrics = {name: partial(_draw, results, points, frame, name) for name in names}
    caption = f"Trial 0's model on each client's own test rows, for up to {_CLIENTS_DRAWN} clients. {OFF_SCALE}"
    title, first = "Each client's results", metrics[names[0]]
    return [
        Figure(
            "by_client", title, caption, first, 38, points.slices, metrics, dashes_strategies=False
        )
    ]


def _draw(results: ResultData, points: Points, frame: pd.DataFrame, metric: str) -> Drawing:
    frame = frame[frame["metric"] == metric]
    typical = frame.loc[frame["cell"].isin(sound_cells(points.rows)), "value"]
    axis = ValueAxis(frame["value"], typical, linear=metric != "test_loss")
    base = alt.Chart().encode(
        x=client_axis(frame["client"], grid=True),
        xOffset=alt.XOffset("label:N", sort=None),
        y=alt.Y("value:Q", **axis.channel(in_words(metric))),
        color=Series(results, frame).colour,
    )
    dots = markers(base, 45, client="client", rows="test rows", figure=in_words(metric))
    return Drawing(axis.pin(frame.drop(columns=["metric", "cell"]), "value"), dots)
