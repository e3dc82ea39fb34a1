"""How the clients differ."""

from functools import partial
from typing import Any

import altair as alt
import pandas as pd

from fedbatch.report.figures import Figure
from fedbatch.report.points import Points
from fedbatch.report.style import HEIGHT, chart_of
from fedbatch.results.data import ResultData


def figures(results: ResultData) -> list[Figure]:
    points = Points(results)
    records = [
        {"point": point, **{key: value for key, value in client.items() if key != "minimizer"}}
        for point, problem in points.problems.items()
        for client in results.summary["problems"][problem].get("clients", [])
    ]
    if not records:
        return []
    caption = (
        "At the global optimum, for up to 64 clients. Each one's gradient pulls local steps away "
        "from it, and unlike curvatures keep those pulls from cancelling."
    )
    return [
        Figure(
            "clients",
            "How the clients differ",
            caption,
            partial(_draw, pd.DataFrame(records)),
            50,
            points,
        )
    ]


def _draw(frame: pd.DataFrame) -> Any:
    base = chart_of(frame).encode(
        x=alt.X("client:O", axis=alt.Axis(labelAngle=0, labelOverlap=True)),
        tooltip=[alt.Tooltip(f"{name}:Q", format=".3~g") for name in frame if name != "point"],
    )
    panels = [base.mark_bar(color="#777777").encode(y=alt.Y("pull:Q", title="gradient norm"))]
    if "lowest" in frame:
        spectrum = base.mark_bar(color="#aaaaaa", stroke="#777777")
        panels.append(
            spectrum.encode(y=alt.Y("lowest:Q", title="Hessian's eigenvalues"), y2="highest:Q")
        )
    return alt.vconcat(*(panel.properties(height=HEIGHT // len(panels) - 10) for panel in panels))
