"""How much each tuned key matters."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd

from fedbatch.report.axes import OFF_SCALE, ValueAxis, category_axis, typical_errors
from fedbatch.report.figures import Drawing, Figure, kind_for
from fedbatch.report.points import Points
from fedbatch.report.style import Series, final_title, markers
from fedbatch.report.vega_lite import layered
from fedbatch.results.settings import setting_text
from fedbatch.results.summary import Row, Sensitivity
from fedbatch.results.sweep import is_number

_CAPTION = (
    "The best result that tuning found near each value, on trials of its own. A ring marks the value "
    "chosen. Poor values got few trials, so one may lie below the ring by luck. "
    f"A value of 0 is at the left edge. {OFF_SCALE}"
)


def figures(points: Points) -> Iterator[Figure]:
    for key in dict.fromkeys(key for row in points.rows.values() for key in _tuned_keys(row)):
        kind = "tuning" if key == "step" else kind_for("tuning", key)
        yield Figure(kind, f"Tuning: {key}", _CAPTION, partial(_draw, points, key), 40)


def _tuned_keys(row: Row) -> dict[str, Sensitivity]:
    if not (tuning := row.tuning):
        return {}
    step = Sensitivity(values=tuning.steps, scores=tuning.scores, trials=[], on_edge=tuning.on_edge)
    return tuning.keys or {"step": step}  # the first release stored no more


def _records(key: str, _: int, row: Row) -> Iterator[dict[str, Any]]:
    if tried := _tuned_keys(row).get(key):
        for value, score in zip(tried.values, tried.scores, strict=True):
            shown = value if is_number(value) else setting_text(value)
            yield {"value": shown, "score": score, "chosen": value == row.tuned.get(key, row.step)}


def _draw(points: Points, key: str) -> Drawing:
    frame = points.frame(partial(_records, key))
    series, values = Series(points.results, frame), frame["value"]
    metrics = {row.tuning.metric or row.metric: row for row in points.rows.values() if row.tuning}
    title = final_title(metrics)
    if any(metric in row.better_higher for metric, row in metrics.items()):
        best, start = frame["score"].max(), min(row.start for row in metrics.values())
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
        across = along.channel("place", key)
    base = series.layer(x=across, y=axis.channel("score", title))
    ring = base.where("datum.chosen").mark("point", size=160, opacity=1)
    hover = markers(base, 12, value="value tried", figure=title)
    return Drawing(axis.pin(frame, "score"), layered(series.lines(base), ring, hover))
