"""Each client's size and labels."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import altair as alt
import pandas as pd

from fedbatch.report.axes import (
    client_axis,
)
from fedbatch.report.figures import Drawing, Figure
from fedbatch.report.points import Points
from fedbatch.report.style import tips
from fedbatch.results.data import ResultData

_CLIENTS_DRAWN = 100


def figures(results: ResultData, points: Points) -> list[Figure]:
    found = []
    for place, (run, problems) in enumerate(points.problems.items()):
        frame = pd.DataFrame(
            {"point": point, **record}
            for point, index in problems.items()
            for record in _held(results.summary["problems"][index])
        )
        if not frame.empty:
            kind, title = (
                "holdings" + f"_{place + 1}" * bool(place),
                "What each client holds" + f": {run}" * bool(run),
            )
            caption = f"Training rows by label, for up to {_CLIENTS_DRAWN} clients."
            found.append(Figure(kind, title, caption, partial(_draw, frame), 49, points.slices))
    return found


def _held(problem: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for client, size in enumerate(problem.get("rows", [])[:_CLIENTS_DRAWN]):
        counts = problem["labels"][client] if problem["labels"] else [size]
        labels = problem["classes"] if problem["labels"] else ["any"]
        name = problem["names"][client] if problem["names"] else str(client)
        for label, count in zip(labels, counts, strict=True):
            if count:
                yield {
                    "client": name,
                    "class": f"{label:g}" if isinstance(label, float) else str(label),
                    "rows": count,
                }


def _draw(frame: pd.DataFrame) -> Drawing:
    longest = frame["class"].str.len().max()
    legend = alt.Legend(
        title="label", direction="horizontal", columns=max(26 // (longest + 4), 1), symbolType="square",
        symbolSize=80, symbolStrokeWidth=0, labelLimit=170,
    )  # fmt: skip
    bars = alt.Chart().mark_bar(stroke="white", strokeWidth=0.3)
    return Drawing(
        frame,
        bars.encode(
            x=client_axis(frame["client"]),
            y=alt.Y("rows:Q", title="training rows"),
            color=alt.Color(
                "class:O",
                scale=alt.Scale(scheme="viridis"),
                legend=legend if frame["class"].nunique() <= 30 else None,
            ),
            tooltip=tips(client="client", rows="training rows", **{"class": "label"}),
        ),
    )
