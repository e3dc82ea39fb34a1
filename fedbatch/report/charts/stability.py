"""With a population: stability beside the training error and the bounds, and the risk's two parts."""

from functools import partial

import altair as alt
import pandas as pd

from fedbatch.base.numbers import number
from fedbatch.report.axes import (
    ValueAxis,
    counting_axis,
    sound_cells,
)
from fedbatch.report.figures import Drawing, Figure
from fedbatch.report.points import Points
from fedbatch.report.style import Series, markers, role_dashes
from fedbatch.results.data import ResultData

_STABILITY = {
    "stability_l1": ("ℓ1 stability", "mean distance between twins"),
    "stability_l2": ("ℓ2 stability", "mean squared distance between twins"),
}
_BAND = "Bands are 95% intervals of the mean."


def figures(results: ResultData, points: Points) -> list[Figure]:
    curves = results.curves[
        results.curves["cell"].isin([c for c, row in points.rows.items() if row["stability"]])
    ]
    curves = curves.assign(
        point=curves["cell"].map(points.of_cell),
        sound=curves["cell"].isin(sound_cells(points.rows)),
    )
    found = []
    for metric, (title, meaning) in _STABILITY.items():
        if (measured := _part(curves, {metric: "measured"}).query("round > 0")).empty:
            continue
        bounds = pd.DataFrame(
            {
                "point": points.of_cell[cell],
                "label": row["label"],
                "role": "bound",
                "round": k,
                "mean": number(value),
            }
            for cell, row in points.rows.items()
            if row["stability"] and (curve := row["stability"].get("curve"))
            for k, value in zip(curve.get("round", []), curve.get(metric, []), strict=False)
            if k
        )
        caption = f"Twins train on sets that differ in one example. {_BAND} Where no bound is drawn, none applies."
        draw = partial(_draw, results, pd.concat([measured, bounds], ignore_index=True), meaning)
        found.append(
            Figure(metric, title, caption, draw, 16, points.slices, dashes_strategies=False)
        )
    if not (losses := _part(curves, {"loss": "training set", "test_loss": "population"})).empty:
        caption = f"The gap between them is the generalization error. {_BAND}"
        found.append(
            Figure(
                "risk",
                "Training error and risk",
                caption,
                partial(_draw, results, losses, "mean loss"),
                17,
                points.slices,
                dashes_strategies=False,
            )
        )
    return found


def _part(curves: pd.DataFrame, roles: dict[str, str]) -> pd.DataFrame:
    chosen = curves[curves["metric"].isin(list(roles))]
    mean, margin = chosen["mean"], 1.96 * chosen["stderr"].fillna(0)
    return chosen[["point", "label", "round", "mean", "sound"]].assign(
        role=chosen["metric"].map(roles), low=mean - margin, high=mean + margin
    )


def _draw(results: ResultData, frame: pd.DataFrame, title: str) -> Drawing:
    axis = ValueAxis(frame["mean"], 10 * frame.loc[frame["sound"].eq(True), "mean"])
    base = alt.Chart().encode(
        x=counting_axis("round", "rounds"),
        y=alt.Y("mean:Q", **axis.channel(title)),
        color=Series(results, frame).colour,
        detail="role:N",
    )
    band = base.transform_filter("isValid(datum.low)").mark_area(opacity=0.16)
    chart = alt.layer(
        band.encode(y=alt.Y("low:Q", **axis.channel(title)), y2="high:Q"),
        base.mark_line().encode(strokeDash=role_dashes(list(frame["role"].unique()))),
        markers(base, role="line", round="rounds", figure="value"),
    )
    return Drawing(axis.pin(frame.drop(columns="sound"), "mean", "low", "high"), chart)
