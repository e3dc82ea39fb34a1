"""Bars for each client: the rows that it holds, and its gradient and curvature at the optimum."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd

from fedbatch.report.axes import client_axis
from fedbatch.report.figures import Drawing, Figure, for_each_run
from fedbatch.report.points import Points
from fedbatch.report.style import tips
from fedbatch.report.vega_lite import Layer, Spec, quantitative
from fedbatch.results.summary import Problem

_CLIENTS_DRAWN = 100


@for_each_run
def figures(points: Points) -> Iterator[Figure]:
    problems: dict[int, Problem] = {}
    for cell, row in points.rows.items():
        problems.setdefault(points.of_cell[cell], points.results.summary.problems[row.problem])
    held = [record for point, problem in problems.items() for record in _held(point, problem)]
    if held:
        caption = f"Training rows by label, for up to {_CLIENTS_DRAWN} clients."
        draw = partial(_holdings, pd.DataFrame(held))
        yield Figure("holdings", "What each client holds", caption, draw, 49)
    frame = pd.DataFrame(
        {"point": point, **client.model_dump(exclude={"minimizer"}, exclude_unset=True)}
        | {"client": problem.client_name(client.client)}
        for point, problem in problems.items()
        for client in problem.clients
    )
    if len(frame) and (pulled := frame.groupby("point")["pull"].transform("max") > 1e-12).any():
        caption = (
            "Each client's gradient at the global optimum, for up to 64 clients. It pulls the "
            "client's local steps away."
        )
        draw = partial(_gradients, frame[pulled])
        yield Figure("clients", "How the clients differ", caption, draw, 50)
    if "lowest" in frame:
        caption = (
            "The range of each client's curvature at the global optimum. The more these differ, "
            "the further local steps drift."
        )
        draw = partial(_curvatures, frame.dropna(subset="lowest"))
        yield Figure("curvatures", "The clients' curvatures", caption, draw, 51)


def _held(point: int, problem: Problem) -> Iterator[dict[str, Any]]:
    for client, size in enumerate(problem.rows[:_CLIENTS_DRAWN]):
        counts = {"any": size}.items()
        if problem.labels and problem.classes:
            counts = dict(zip(problem.classes, problem.labels[client], strict=True)).items()
        for label, count in counts:
            if count:
                name, text = (
                    problem.client_name(client),
                    f"{label:g}" if isinstance(label, float) else str(label),
                )
                yield {"point": point, "client": name, "class": text, "rows": count}


def _bars(frame: pd.DataFrame, look: Spec, **channels: Spec | list[Spec]) -> Drawing:
    bars = Layer().encode(x=client_axis(frame["client"]), **channels)
    return Drawing(frame, bars.mark("bar", **look))


def _holdings(frame: pd.DataFrame) -> Drawing:
    longest = max(map(len, frame["class"]))
    legend = {
        "title": "label", "direction": "horizontal", "columns": max(26 // (longest + 4), 1),
        "symbolType": "square", "symbolSize": 80, "symbolStrokeWidth": 0, "labelLimit": 170,
    }  # fmt: skip
    shown = legend if frame["class"].nunique() <= 30 else None
    colour = {"field": "class", "type": "ordinal", "scale": {"scheme": "viridis"}, "legend": shown}
    hover = tips(client="client", rows="training rows", **{"class": "label"})
    y = quantitative("rows", title="training rows")
    return _bars(frame, {"stroke": "white", "strokeWidth": 0.3}, y=y, color=colour, tooltip=hover)


def _gradients(frame: pd.DataFrame) -> Drawing:
    y = quantitative("pull", title="gradient norm")
    hover = tips(client="client", pull="gradient norm")
    return _bars(frame, {"color": "#aaaaaa"}, y=y, tooltip=hover)


def _curvatures(frame: pd.DataFrame) -> Drawing:
    y = quantitative("lowest", title="Hessian's eigenvalues")
    hover = tips(client="client", lowest="lowest eigenvalue", highest="highest eigenvalue")
    look = {"color": "#aaaaaa", "stroke": "#777777"}
    return _bars(frame, look, y=y, y2={"field": "highest"}, tooltip=hover)
