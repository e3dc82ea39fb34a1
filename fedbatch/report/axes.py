"""Axes that cope with zeros, infinities and blow-ups."""

from typing import Any

import numpy as np
import pandas as pd

from fedbatch.report.vega_lite import Spec, nominal, quantitative
from fedbatch.results.summary import Row

COMPACT = "datum.label && format(datum.value, datum.value < 1000 ? '.4~g' : '.4~s')"
"""The Vega expression for axis labels such as 0.5, 20 and 16k."""
OFF_SCALE = "Triangles mark values beyond the axis: ▲ infinite or huge, ▼ zero or negligible."
OFF_SCALE_SIDEWAYS = OFF_SCALE.replace("▲", "▸").replace("▼", "◂")
SPACED_LABELS: Spec = {"labelOverlap": "greedy", "labelSeparation": 4}
_HEADROOM = 1e3
_JUMP = 1e6


class ValueAxis:
    """An axis that is logarithmic if the values span about a factor of ten or more.

    What does not fit is pinned to an edge and marked.
    """

    def __init__(self, values: Any, typical: Any = (), linear: bool = False) -> None:
        """Fit the axis to the values, but for those far above all the `typical` ones."""
        values, typical = (np.asarray(each, dtype=float).ravel() for each in (values, typical))
        ceiling = _HEADROOM * np.abs(typical[np.isfinite(typical)]).max(initial=0)
        usable = values[np.abs(values) <= min(ceiling or np.inf, 1e300)]
        positive = usable[usable > max(1e-32 * usable.max(initial=0), 1e-300)]
        if len(positive) and (values > usable.max()).any() and not linear:
            positive = np.append(positive, 10 * positive.max())  # or a pinned value would look near
        spans = len(positive) > 0 and positive.max() / 9 > positive.min()
        self.logarithmic = bool(spans and (usable >= 0).all() and not linear)
        if self.logarithmic:
            margin = (positive.max() / positive.min()) ** 0.04
            self.low, self.high = float(positive.min() / margin), float(positive.max() * margin)
        else:
            low, high = (usable.min(), usable.max()) if len(usable) else (0.0, ceiling or 1.0)
            margin = max((high - low) * 0.04, abs(high) * 1e-3) or 1.0
            self.low, self.high = float(low - margin), float(high + margin)

    def channel(self, field: str, title: str) -> Spec:
        kind = "log" if self.logarithmic else "linear"
        scale = {"type": kind, "domain": [self.low, self.high], "nice": False}
        label = (
            "datum.value && (abs(datum.value) < 0.001 || abs(datum.value) >= 1e4) "
            "? replace(format(datum.value, '.3~e'), '+', '') : format(datum.value, '.4~g')"
        )
        axis = SPACED_LABELS | {"labelExpr": label, "tickCount": 5}
        if self.logarithmic:
            first, last = int(np.floor(np.log10(self.low))), int(np.floor(np.log10(self.high)))
            powers = range(last, first - 1, -1 - (last - first) // 9)
            leads = (5, 2, 1) if self.high / self.low < 200 else (1,)
            ticks = (float(f"{lead}e{power}") for power in powers for lead in leads)
            axis["values"] = sorted(tick for tick in ticks if self.low <= tick <= self.high)
        return quantitative(field, title=title, scale=scale, axis=axis)

    def pin(
        self, frame: pd.DataFrame, value: str, *others: str, sideways: bool = False
    ) -> pd.DataFrame:
        """Return the frame with these columns clipped, the true `value` as `figure`, and its `shape`."""
        true = frame[value].to_numpy()
        ends = ["triangle-right", "triangle-left"] if sideways else ["triangle-up", "triangle-down"]
        shape = np.select([true > self.high, true < self.low], ends, "circle")
        clipped = {
            name: frame[name].to_numpy().clip(self.low, self.high) for name in (value, *others)
        }
        figures = [f"{v:.4g}".replace("inf", "∞") for v in true]
        return frame.assign(figure=figures, shape=shape, **clipped)


def stable_cells(rows: dict[int, Row]) -> list[int]:
    """Return the cells that did not blow up, by which an axis is set.

    A run that starts at the optimum has no start to compare with, so a jump in the scores counts too.
    """
    finite = sorted((abs(row.score), cell) for cell, row in rows.items() if np.isfinite(row.score))
    level, stable = 0.0, []
    for size, cell in finite:
        level = max(level, abs(rows[cell].start))
        if not rows[cell].has_failed and size <= (_JUMP * level or size):
            level = max(level, size)
            stable.append(cell)
    return stable or [cell for _, cell in finite[:1]]


def typical_errors(rows: dict[int, Row]) -> list[float]:
    """Return the starts, and the scores of the cells that did not blow up."""
    starts = [row.start for row in rows.values()]
    return starts + [rows[cell].score for cell in stable_cells(rows)]


def counting_axis(field: str, title: str, logarithmic: bool = False) -> Spec:
    """Return an x axis of rounds, samples or the like."""
    scale = {"type": "log" if logarithmic else "linear", "nice": False}
    axis = SPACED_LABELS | {"labelExpr": COMPACT, "tickCount": 5}
    axis |= {"tickMinStep": 1} if field == "round" else {}
    return quantitative(field, title=title, scale=scale, axis=axis)


def client_axis(names: pd.Series, grid: bool = False) -> Spec:
    """Return an x axis of clients, whose names slant if they are long."""
    angle = -40 if names.astype(str).str.len().max() > 4 else 0
    thinned = not angle or names.nunique() > 20
    axis = {"labelAngle": angle, "labelOverlap": thinned, "grid": grid, "tickBand": "extent"}
    return nominal("client", title="client", sort=None, axis=axis)


def category_axis(field: str, title: str) -> Spec:
    """Return an x axis of settings, with a long one on several lines."""
    wraps = r"split(replace(datum.label, /(.{7,}?) /g, '$1\n'), '\n')"
    axis = {"labelAngle": 0, "labelExpr": wraps, "labelLimit": 0, "labelOverlap": True}
    return nominal(field, title=title, sort=None, axis=axis)
