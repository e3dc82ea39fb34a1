"""What each client gains from federating."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fedbatch.base.numbers import short
from fedbatch.report.axes import ValueAxis, client_axis
from fedbatch.report.figures import Drawing, Figure
from fedbatch.report.points import Points
from fedbatch.report.style import PINNED_SHAPE, tips
from fedbatch.report.vega_lite import Layer, layered, nominal
from fedbatch.results.settings import in_words
from fedbatch.results.summary import VERDICTS, ClientGain, Gains

_COLOURS = dict(zip(VERDICTS, ("#0072B2", "#D55E00", "#999999"), strict=True))
_MOST_NAMED = 40
_CAPTION = (
    "Each client's gain over training alone, on its own test rows. A line is its 95% interval, as in the table "
    "“Alone, federated and pooled”. A dash is the gain from pooling all rows. The widest intervals run off the "
    "chart, and a client whose rows do not define the metric is not drawn."
)


def figures(points: Points) -> Iterator[Figure]:
    shown = [
        each for each in points.results.summary.gains if points.number_of(each.point) is not None
    ]
    records = [record for each in shown for record in _records(each, points)]
    if records:
        titles = (
            f"{'% off the' if each.relative else 'gain in'} {in_words(each.metric)}"
            for each in shown
        )
        draw = partial(_draw, pd.DataFrame(records), " or ".join(dict.fromkeys(titles)))
        yield Figure("gains", "Each client's gain", _CAPTION, draw, 10, dashed=False)


def _records(gains: Gains, points: Points) -> Iterator[dict[str, Any]]:
    higher = any(gains.metric in row.better_higher for row in points.rows.values())
    known = (each for each in gains.clients if not math.isnan(each.gain.value))
    for each in sorted(known, key=lambda each: (-_side(each), -each.gain.value)):
        unit = 100 if gains.relative else 1
        low, high = unit * each.gain.low, unit * each.gain.high
        from_pooling = (each.pooled - each.alone) * (unit if higher else -unit)
        yield {
            "point": points.number_of(gains.point),
            "client": each.client,
            "verdict": each.verdict,
            "rows": each.test_rows,
            "gain": unit * each.gain.value,
            "low": -math.inf if math.isnan(low) else low,
            "high": math.inf if math.isnan(high) else high,
            "interval": "unknown" if math.isnan(low) else f"[{short(low)}, {short(high)}]",
            "from_pooling": from_pooling / (each.alone or math.nan)
            if gains.relative
            else from_pooling,
            **{role: short(getattr(each, role), 4) for role in ("alone", "federated", "pooled")},
        }


def _side(client: ClientGain) -> int:
    return {"gains": 1, "loses": -1}.get(client.verdict, 0)


def _draw(frame: pd.DataFrame, title: str) -> Drawing:
    # The wide intervals of the smallest clients would leave no room for the others.
    widths = (frame["high"] - frame["low"]).replace(math.inf, math.nan)
    ends = frame.loc[widths <= 10 * widths.quantile(0.5, interpolation="lower"), ["low", "high"]]
    usual = np.quantile(ends, (0.1, 0.9), method="nearest") if len(ends) else ()
    axis = ValueAxis([0, *frame["gain"], *usual], linear=True)
    many = frame.groupby("point").size().max() > _MOST_NAMED
    x = client_axis(frame["client"])
    if many:
        unnamed = {"labels": False, "ticks": False}
        x = nominal("client", title="clients, by their gain", sort=None, axis=unnamed)
    scale = {"domain": list(_COLOURS), "range": list(_COLOURS.values())}
    legend = {"title": None, "direction": "horizontal", "symbolType": "circle", "symbolSize": 70}
    base = Layer().encode(x=x, y=axis.channel("gain", title))
    coloured = base.encode(color=nominal("verdict", scale=scale, legend=legend))
    hover = tips(
        client="client", verdict="verdict", figure="gain", interval="interval", alone="alone",
        federated="federated", pooled="pooled", rows="test rows",
    )  # fmt: skip
    pooled = base.where("isValid(datum.from_pooling)").encode(y=axis.channel("from_pooling", title))
    intervals = coloured.encode(y=axis.channel("low", title), y2={"field": "high"})
    dots = coloured.encode(shape=PINNED_SHAPE, tooltip=hover)
    chart = layered(
        Layer().encode(y={"datum": 0}).mark("rule", color="#777777", strokeWidth=0.5),
        intervals.mark("rule", opacity=0.55, strokeWidth=1 if many else 2),
        pooled.mark(
            "point",
            shape="stroke",
            color="#222222",
            size=25 if many else 200,
            strokeWidth=1,
            opacity=1,
        ),
        dots.mark("point", filled=True, opacity=1, size=25 if many else 70),
    )
    return Drawing(axis.pin(frame, "gain", "low", "high", "from_pooling"), chart)
