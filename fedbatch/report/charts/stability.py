"""With a population: stability beside the training error and the bounds, and the risk's two parts."""

from functools import partial
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from fedbatch.base.numbers import number
from fedbatch.report.figures import Figure
from fedbatch.report.points import Points
from fedbatch.report.style import COMPACT, Series, ValueAxis, chart_of, markers, role_dashes
from fedbatch.results.data import ResultData

_STABILITY = {
    "stability_l1": ("ℓ1 stability", "mean distance between twins"),
    "stability_l2": ("ℓ2 stability", "mean squared distance between twins"),
}
_BAND = "Bands are 95% intervals of the mean."


def figures(results: ResultData) -> list[Figure]:
    points = Points(results)
    curves = results.curves[
        results.curves["cell"].isin([c for c, row in points.rows.items() if row["stability"]])
    ]
    curves = curves.assign(point=curves["cell"].map(points.of_cell))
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
        found.append(Figure(metric, title, caption, draw, 16, points))
    if not (losses := _part(curves, {"loss": "training set", "test_loss": "population"})).empty:
        caption = f"The gap between them is the generalization error. {_BAND}"
        found.append(
            Figure(
                "risk",
                "Training error and risk",
                caption,
                partial(_draw, results, losses, "mean loss"),
                17,
                points,
            )
        )
    return found


def _part(curves: pd.DataFrame, roles: dict[str, str]) -> pd.DataFrame:
    chosen = curves[curves["metric"].isin(list(roles))]
    mean, margin = chosen["mean"], 1.96 * chosen["stderr"].fillna(0)
    return chosen[["point", "label", "round", "mean"]].assign(
        role=chosen["metric"].map(roles), low=mean - margin, high=mean + margin
    )


def _draw(results: ResultData, frame: pd.DataFrame, title: str) -> Any:
    measured = frame.loc[frame["role"] != "bound", "mean"]
    ceiling = 1e4 * measured[np.isfinite(measured)].max()
    series, axis = Series(results), ValueAxis(frame["mean"], ceiling if ceiling > 0 else 1e100)
    base = chart_of(axis.pin(frame, "mean", "low", "high")).encode(
        x=alt.X(
            "round:Q",
            title="rounds",
            scale=alt.Scale(nice=False),
            axis=alt.Axis(labelExpr=COMPACT, tickCount=5),
        ),
        y=alt.Y("mean:Q", **axis.channel(title)),
        color=series.colour,
        detail="role:N",
    )
    band = (
        base.transform_filter("isValid(datum.low)")
        .mark_area()
        .encode(y=alt.Y("low:Q", **axis.channel(title)), y2="high:Q", opacity=series.opacity(0.16))
    )
    lines = series.lines(base).encode(strokeDash=role_dashes(list(frame["role"].unique())))
    return alt.layer(
        band,
        lines,
        markers(base, series, ["role:N", "round:Q", alt.Tooltip("exact:N", title="value")]),
    )
