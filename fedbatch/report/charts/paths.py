"""In two dimensions: where the iterates go, among the clients' own optima."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from fedbatch.report.figures import Drawing, Figure
from fedbatch.report.points import Points
from fedbatch.report.style import Series, tips
from fedbatch.report.vega_lite import Layer, layered, quantitative
from fedbatch.results.data import ResultData

_CAPTION = (
    "The server's model in trial 0, ending at a dot. The cross is the global optimum, and "
    "diamonds are the clients' own. A path that settles beside the cross has drifted."
)


def figures(points: Points) -> Iterator[Figure]:
    records = []
    for cell, row in points.rows.items():
        path, point = list(points.results.models[cell].get("path", ())), points.of_cell[cell]
        records += [
            {"point": point, "role": "path", "label": row.label, "x": x, "y": y, "order": order}
            | {"last": order == len(path) - 1}
            for order, (x, y) in enumerate(path)
        ]
        problem = points.results.summary.problems[row.problem]
        places = [("client", f"client {c.client}", c.minimizer) for c in problem.clients]
        records += [
            {"point": point, "role": role, "name": name, "x": place[0], "y": place[1]}
            for role, name, place in [*places, ("optimum", "optimum", problem.minimizer)]
            if place and path
        ]
    if records:
        frame = pd.DataFrame(records).drop_duplicates()
        yield Figure("paths", "Paths", _CAPTION, partial(_draw, points.results, frame), 15)


def _draw(results: ResultData, frame: pd.DataFrame) -> Drawing:
    # The view holds the starts and the optima, and paths that don't stray far. One scale serves both axes.
    anchors = frame.loc[(frame["role"] != "path") | (frame["order"] == 0), ["x", "y"]]
    reach = 2 * max(np.ptp(anchors.to_numpy(), axis=0).max(), 1)
    near = frame.loc[(frame[["x", "y"]] - anchors.mean()).abs().max(axis=1, skipna=False) <= reach]
    strays = frame.drop(near.index).query("role == 'path'").groupby(["point", "label"]).head(1)
    strays = strays[np.isfinite(strays[["x", "y"]]).all(axis=1)].assign(last=False)
    low, high = near[["x", "y"]].min(), near[["x", "y"]].max()
    spans = np.maximum(high - low, 0.01)
    unit = f"0.55 * max({spans['x']} / max(width, 1), {spans['y']} / max(height, 1))"
    centre = (low + high) / 2
    x, y = (
        {"domain": {"expr": f"[{c} - {half}, {c} + {half}]"}, "nice": False, "zero": False}
        for c, half in zip(centre, (f"{unit} * width", f"{unit} * height"), strict=True)
    )
    # The first point beyond the view shows which way a path left it.
    away = strays[["x", "y"]] - centre
    strays[["x", "y"]] = centre + away.div(away.abs().max(axis=1), axis=0) * 10 * reach
    near = pd.concat([near, strays])
    series = Series(results, near)
    base = Layer().encode(
        x=quantitative("x", title="first coordinate", scale=x),
        y=quantitative("y", title="second coordinate", scale=y),
    )
    paths = base.where("datum.role == 'path'").encode(color=series.colour)
    where = {"x": "first coordinate", "y": "second coordinate"}
    places = base.encode(tooltip=tips(name="place", **where))
    clients = places.where("datum.role == 'client'").mark(
        "point", shape="diamond", color="#777777", size=80
    )
    optimum = places.where("datum.role == 'optimum'").mark(
        "point", shape="M-1,-1L1,1M-1,1L1,-1", color="#222222", size=200, opacity=1
    )
    lines = paths.encode(order=quantitative("order"), strokeDash=series.dash).mark(
        "line", clip=True
    )
    last = paths.where("datum.last").encode(tooltip=tips(label="strategy", **where))
    ends = last.mark("circle", size=70, opacity=1)
    return Drawing(near, layered(clients, lines, ends, optimum))
