"""How much each tuned key matters."""

from functools import partial
from typing import Any

import altair as alt
import pandas as pd

from fedbatch.base.numbers import number
from fedbatch.report.axes import (
    OFF_SCALE,
    ValueAxis,
    category_axis,
    typical_errors,
)
from fedbatch.report.figures import Drawing, Figure, kind_for
from fedbatch.report.points import Points
from fedbatch.report.style import Series, in_words, markers
from fedbatch.results.data import ResultData
from fedbatch.results.ranking import (
    is_better_higher,
    is_number,
)
from fedbatch.results.summary import Row
from fedbatch.results.table import setting_text


def figures(results: ResultData, points: Points) -> list[Figure]:
    by_key: dict[str, list[dict[str, Any]]] = {}
    for cell, row in points.rows.items():
        for key, tried in _keys(row).items():
            chosen = row.get("tuned", {"step": row["step"]})[key]
            by_key.setdefault(key, []).extend(
                {
                    "point": points.of_cell[cell],
                    "label": row["label"],
                    "value": value if is_number(value) else setting_text(value),
                    "score": number(score),
                    "chosen": value == chosen,
                }
                for value, score in zip(tried["values"], tried["scores"], strict=True)
            )
    caption = (
        "The best result that tuning found near each value, on trials of its own. Poor values got few "
        f"trials. A ring marks the one chosen, and a value of 0 is at the left edge. {OFF_SCALE}"
    )
    return [
        Figure(
            "tuning" if key == "step" else kind_for("tuning", key),
            f"Tuning: {key}",
            caption,
            partial(_draw, results, points, pd.DataFrame(records), key),
            40,
            points.slices,
        )
        for key, records in by_key.items()
    ]


def _keys(row: Row) -> dict[str, Any]:
    """The first release tuned the step alone, and stored no more."""
    if not (tuning := row["tuning"]):
        return {}
    step = {"values": tuning["steps"], "scores": tuning["scores"]}
    return dict(tuning.get("keys", {})) or {"step": step}


def _draw(results: ResultData, points: Points, frame: pd.DataFrame, key: str) -> Drawing:
    series, values = Series(results, frame), frame["value"]
    tuned = [(row, row["tuning"]) for row in points.rows.values() if row["tuning"]]
    metrics = {tuning.get("metric", row["metric"]): row for row, tuning in tuned}
    title = "final " + " or ".join(map(in_words, metrics))
    if any(is_better_higher(row, metric) for metric, row in metrics.items()):
        best, start = frame["score"].max(), min(number(row["start"]) for row in metrics.values())
        near = frame["score"] >= start - abs(best - start)  # a blow-up would flatten the rest
        axis = ValueAxis(frame.loc[near | (frame["score"] == best), "score"], linear=True)
    else:
        # Tuning tries values that blow up, and those need less room than a strategy that does.
        typical = [error / 100 for error in (*typical_errors(points.rows), frame["score"].min())]
        axis = ValueAxis(frame["score"], typical)
    if not pd.api.types.is_numeric_dtype(values):
        across = category_axis("value", key)
    else:
        # A key that was switched off is drawn at the edge of a log axis.
        along = ValueAxis(values, linear="momentum" in key or "beta" in key)
        frame = frame.assign(place=values.clip(along.low, along.high))
        across = alt.X("place:Q", **along.channel(key))
    base = alt.Chart().encode(
        x=across, y=alt.Y("score:Q", **axis.channel(title)), color=series.colour
    )
    ring = base.transform_filter("datum.chosen").mark_point(size=160, opacity=1)
    hover = markers(base, 12, value="value tried", figure=title)
    return Drawing(axis.pin(frame, "score"), alt.layer(series.lines(base), ring, hover))
