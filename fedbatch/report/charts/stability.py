"""With a population: stability beside its bounds, and the training error beside the risk."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd

from fedbatch.report.axes import ValueAxis, counting_axis
from fedbatch.report.figures import Drawing, Figure, for_each_run
from fedbatch.report.points import Points
from fedbatch.report.style import Series, markers, role_lines
from fedbatch.report.vega_lite import layered, nominal
from fedbatch.results.summary import Row

_STABILITY = {
    "stability_l1": ("ℓ1 stability", "mean distance between twins"),
    "stability_l2": ("ℓ2 stability", "mean squared distance between twins"),
}
_BAND = "Bands are 95% intervals of the mean."


@for_each_run
def figures(points: Points) -> Iterator[Figure]:
    if not (cells := [cell for cell, row in points.rows.items() if row.stability]):
        return
    curves = points.curves
    curves = curves[curves["cell"].isin(cells)]
    for metric, (title, meaning) in _STABILITY.items():
        if not (measured := _means(curves, {metric: "measured"}).query("round > 0")).empty:
            frame = pd.concat([measured, points.frame(partial(_bound, metric))], ignore_index=True)
            caption = f"Twins train on sets that differ in one example. {_BAND} Where no bound is drawn, none applies."
            draw = partial(_draw, points, frame, points.typical(measured, "mean"), meaning)
            yield Figure(metric, title, caption, draw, 16, dashed=False)
    if not (losses := _means(curves, {"loss": "training set", "test_loss": "population"})).empty:
        caption = f"The gap between them is the generalization error. {_BAND}"
        draw = partial(_draw, points, losses, points.typical(losses, "mean"), "mean loss")
        yield Figure("risk", "Training error and risk", caption, draw, 17, dashed=False)


def _bound(metric: str, _: int, row: Row) -> Iterator[dict[str, Any]]:
    if row.stability:
        pairs = zip(row.stability.curve.round, getattr(row.stability.curve, metric), strict=False)
        yield from ({"role": "bound", "round": k, "mean": value} for k, value in pairs if k)


def _means(curves: pd.DataFrame, roles: dict[str, str]) -> pd.DataFrame:
    """Return the curves of these metrics, each under its role and with its 95% interval."""
    chosen = curves[curves["metric"].isin(list(roles))]
    mean, margin = chosen["mean"], 1.96 * chosen["stderr"].fillna(0)
    return chosen[["point", "cell", "label", "round", "mean"]].assign(
        role=chosen["metric"].map(roles), low=mean - margin, high=mean + margin
    )


def _draw(points: Points, frame: pd.DataFrame, typical: pd.Series, title: str) -> Drawing:
    axis = ValueAxis(frame["mean"], 10 * typical)
    x, y = counting_axis("round", "rounds"), axis.channel("mean", title)
    base = Series(points.results, frame).layer(x=x, y=y, detail=nominal("role"))
    band = base.where("isValid(datum.low)").encode(
        y=axis.channel("low", title), y2={"field": "high"}
    )
    chart = layered(
        band.mark("area", opacity=0.16),
        role_lines(base, list(frame["role"].unique())),
        markers(base, role="line", round="rounds", figure="value"),
    )
    return Drawing(axis.pin(frame, "mean", "low", "high"), chart)
