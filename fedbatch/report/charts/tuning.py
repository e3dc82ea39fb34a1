"""How much each tuned key matters."""

from functools import partial
from typing import Any

import altair as alt
import pandas as pd

from fedbatch.base.numbers import number
from fedbatch.report.figures import Figure, kind_for
from fedbatch.report.points import Points
from fedbatch.report.style import OFF_SCALE, Series, ValueAxis, chart_of, markers
from fedbatch.results.data import ResultData
from fedbatch.results.ranking import is_number
from fedbatch.results.summary import Row
from fedbatch.results.table import setting_text


def figures(results: ResultData) -> list[Figure]:
    points, by_key = Points(results), dict[str, list[dict[str, Any]]]()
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
        "The least error that tuning found near each value, on trials of its own. Poor values got few "
        f"trials. A ring marks the one chosen. {OFF_SCALE}"
    )
    return [
        Figure(
            "tuning" if key == "step" else kind_for("tuning", key),
            f"Tuning: {key}",
            caption,
            partial(_draw, results, pd.DataFrame(records), key),
            40,
            points,
        )
        for key, records in by_key.items()
    ]


def _keys(row: Row) -> dict[str, Any]:
    """The first release tuned the step alone, and stored no more."""
    if not (tuning := row["tuning"]):
        return {}
    step = {"values": tuning["steps"], "scores": tuning["scores"]}
    return dict(tuning.get("keys", {})) or {"step": step}


def _draw(results: ResultData, frame: pd.DataFrame, key: str) -> Any:
    series = Series(results)
    start = max(abs(number(row["start"])) for row in results.summary["results"])
    axis = ValueAxis(frame["score"], ceiling=10 * start or 1e100)
    if not pd.api.types.is_numeric_dtype(frame["value"]):
        across = alt.X("value:N", title=key, sort=None, axis=alt.Axis(labelAngle=0))
    elif (
        frame["value"].min() > 0
        and frame["value"].max() > 20 * frame["value"].min()
        and "momentum" not in key
    ):
        across = alt.X("value:Q", **ValueAxis(frame["value"]).channel(key))
    else:
        across = alt.X("value:Q", title=key, scale=alt.Scale(zero=False))
    base = chart_of(axis.pin(frame, "score")).encode(
        x=across, y=alt.Y("score:Q", **axis.channel("final error")), color=series.colour
    )
    ring = (
        base.transform_filter("datum.chosen").mark_point(size=160).encode(opacity=series.opacity())
    )
    tooltip = [alt.Tooltip("value:N", title="value"), alt.Tooltip("exact:N", title="error")]
    return alt.layer(series.lines(base), ring, markers(base, series, tooltip, size=12))
