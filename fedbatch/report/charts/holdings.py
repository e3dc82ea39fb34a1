"""Each client's size and labels."""

from functools import partial
from typing import Any

import altair as alt
import pandas as pd

from fedbatch.report.figures import Figure
from fedbatch.report.points import Points
from fedbatch.report.style import chart_of
from fedbatch.results.data import ResultData

_CLIENTS_DRAWN = 100


def figures(results: ResultData) -> list[Figure]:
    points, records = Points(results), []
    for point, index in points.problems.items():
        problem = results.summary["problems"][index]
        for client, size in enumerate(problem.get("rows", [])[:_CLIENTS_DRAWN]):
            counts = problem["labels"][client] if problem["labels"] else [size]
            labels = problem["classes"] if problem["labels"] else ["any"]
            name = problem["names"][client] if problem["names"] else str(client)
            records += [
                {
                    "point": point,
                    "client": name,
                    "class": f"{label:g}" if isinstance(label, float) else label,
                    "rows": count,
                }
                for label, count in zip(labels, counts, strict=True)
                if count
            ]
    if not records:
        return []
    caption = f"Training rows by label, for up to {_CLIENTS_DRAWN} clients."
    return [
        Figure(
            "holdings",
            "What each client holds",
            caption,
            partial(_draw, pd.DataFrame(records)),
            49,
            points,
        )
    ]


def _draw(frame: pd.DataFrame) -> Any:
    angle = -30 if frame["client"].str.len().max() > 6 else 0
    legend = alt.Legend(
        title="label", orient="bottom", columns=10 if frame["class"].str.len().max() < 4 else 3
    )
    return (
        chart_of(frame)
        .mark_bar(stroke="white", strokeWidth=0.3)
        .encode(
            x=alt.X("client:N", sort=None, axis=alt.Axis(labelAngle=angle, labelOverlap=not angle)),
            y="rows:Q",
            color=alt.Color("class:O", scale=alt.Scale(scheme="viridis"), legend=legend),
            tooltip=["client:N", "class:N", "rows:Q"],
        )
    )
