"""How the clients differ."""

from functools import partial

import altair as alt
import pandas as pd

from fedbatch.report.axes import (
    client_axis,
)
from fedbatch.report.figures import Drawing, Figure
from fedbatch.report.points import Points
from fedbatch.report.style import tips
from fedbatch.results.data import ResultData


def figures(results: ResultData, points: Points) -> list[Figure]:
    found = []
    for place, (run, problems) in enumerate(points.problems.items()):
        frame = pd.DataFrame(
            {"point": point, **{key: value for key, value in client.items() if key != "minimizer"}}
            for point, problem in problems.items()
            for client in results.summary["problems"][problem].get("clients", [])
        )
        kind, title = f"_{place + 1}" * bool(place), f": {run}" * bool(run)
        if (
            "pull" in frame
            and (pulled := frame.groupby("point")["pull"].transform("max") > 1e-12).any()
        ):
            caption = (
                "Each client's gradient at the global optimum, for up to 64 clients. It pulls the "
                "client's local steps away."
            )
            draw = partial(_pulls, frame[pulled])
            found.append(
                Figure(
                    f"clients{kind}",
                    f"How the clients differ{title}",
                    caption,
                    draw,
                    50,
                    points.slices,
                )
            )
        if "lowest" in frame:
            caption = (
                "The range of each client's curvature at the global optimum. Unlike curvatures keep "
                "the clients' pulls from cancelling."
            )
            draw = partial(_curvatures, frame.dropna(subset="lowest"))
            found.append(
                Figure(
                    f"curvatures{kind}",
                    f"The clients' curvatures{title}",
                    caption,
                    draw,
                    51,
                    points.slices,
                )
            )
    return found


def _pulls(frame: pd.DataFrame) -> Drawing:
    bars = alt.Chart().mark_bar(color="#aaaaaa")
    hover = tips(client="client", pull="gradient norm")
    y = alt.Y("pull:Q", title="gradient norm")
    return Drawing(frame, bars.encode(x=client_axis(frame["client"]), y=y, tooltip=hover))


def _curvatures(frame: pd.DataFrame) -> Drawing:
    bars = alt.Chart().mark_bar(color="#aaaaaa", stroke="#777777")
    return Drawing(
        frame,
        bars.encode(
            x=client_axis(frame["client"]),
            y=alt.Y("lowest:Q", title="Hessian's eigenvalues"),
            y2="highest:Q",
            tooltip=tips(client="client", lowest="lowest eigenvalue", highest="highest eigenvalue"),
        ),
    )
