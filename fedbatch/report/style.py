"""What all charts share: a colour for each strategy, the legend's toggle, and honest log axes."""

from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from fedbatch.results.data import ResultData

# Okabe and Ito's palette for colour-blind readers, with its yellow darkened to show on white.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#222222", "#8C8400"]
DASHES = [[1, 0], [7, 3], [2, 2], [9, 3, 2, 3], [12, 6], [2, 6]]
WIDTH, HEIGHT = 440, 290
COMPACT = "datum.label && format(datum.value, datum.value < 1000 ? '.4~g' : '.4~s')"
"""Axis labels such as 0.5, 20 and 16k."""
OFF_SCALE = "Triangles mark values beyond the axis: ▲ infinite or huge, ▼ zero or negligible."


def colours(results: ResultData) -> dict[str, str]:
    """By label. In a comparison of runs, a strategy keeps its colour from run to run."""
    strategies = {r["label"]: r.get("own_label", r["label"]) for r in results.summary["results"]}
    order = list(dict.fromkeys(strategies.values()))
    return {label: COLOURS[order.index(own) % len(COLOURS)] for label, own in strategies.items()}


def chart_of(frame: pd.DataFrame) -> alt.Chart:
    """Inline data, at six digits, which keeps the page small."""
    records = [
        {key: _rounded(value) for key, value in record.items()}
        for record in frame.to_dict("records")
    ]
    return alt.Chart({"values": records}, width=WIDTH, height=HEIGHT)


def _rounded(value: Any) -> Any:
    if isinstance(value, float):
        return float(f"{value:.6g}") if np.isfinite(value) else None
    return value


class Series:
    """The encodings that tell strategies apart. A click on the legend hides or shows one."""

    def __init__(self, results: ResultData) -> None:
        by_label = colours(results)
        names = list(by_label)
        legend = alt.Legend(
            title=None, orient="bottom", columns=2, labelLimit=210, symbolType="stroke",
            symbolStrokeWidth=3, symbolOpacity=1, symbolSize=300,
        )  # fmt: skip
        scale = alt.Scale(domain=names, range=list(by_label.values()))
        self.colour = alt.Color("label:N", scale=scale, legend=legend)
        # Dashes keep lines apart where they coincide, in grey print, and past eight colours.
        # In a comparison, they tell the runs apart.
        runs = {row["label"]: row.get("run") for row in results.summary["results"]}
        patterns = [
            i + i // len(COLOURS) if run is None else run for i, run in enumerate(runs.values())
        ]
        dashes = [DASHES[pattern % len(DASHES)] for pattern in patterns]
        self.dash = alt.StrokeDash(
            "label:N", scale=alt.Scale(domain=names, range=dashes), legend=legend
        )
        self.hidden = alt.selection_point(
            name="hidden", fields=["label"], bind="legend", toggle="true", empty=False
        )

    def lines(self, base: alt.Chart, **look: Any) -> alt.Chart:
        drawn = base.mark_line(**look).encode(strokeDash=self.dash, opacity=self.opacity())
        return drawn.add_params(self.hidden)

    def opacity(self, shown: float = 1.0) -> Any:
        return alt.when(self.hidden).then(alt.value(0)).otherwise(alt.value(shown))


def role_dashes(roles: list[str]) -> alt.StrokeDash:
    """For charts in which one strategy has several lines, told apart by a field `role`."""
    legend = alt.Legend(title=None, orient="bottom", direction="vertical", symbolSize=300)
    return alt.StrokeDash("role:N", scale=alt.Scale(domain=roles, range=DASHES), legend=legend)


class ValueAxis:
    """A log axis where the values allow one. What does not fit is pinned to an edge and marked."""

    def __init__(self, values: Any, ceiling: float = 1e100) -> None:
        values = np.asarray(values, dtype=float).ravel()
        usable = values[np.isfinite(values) & (values <= ceiling)]
        self.logarithmic = bool((usable >= 0).all())
        if self.logarithmic:
            usable = usable[usable > 1e-32 * usable.max(initial=0)]
        low, high = (usable.min(), usable.max()) if len(usable) else (0.1, 1.0)
        if self.logarithmic:
            margin = max((high / low) ** 0.04, 1.02)
            self.low, self.high = float(low / margin), float(high * margin)
        else:
            margin = (high - low) * 0.04 or 1.0
            self.low, self.high = float(low - margin), float(high + margin)

    def channel(self, title: str | None) -> dict[str, Any]:
        """Arguments for `alt.X` or `alt.Y`."""
        kind: Any = "log" if self.logarithmic else "linear"
        scale = alt.Scale(type=kind, domain=[self.low, self.high], nice=False)
        axis = alt.Axis(format=".4~g", tickCount=6)
        if self.logarithmic and self.high / self.low > 100:
            first, last = int(np.ceil(np.log10(self.low))), int(np.floor(np.log10(self.high)))
            powers = range(first, last + 1, 1 + (last - first) // 9)
            label = "datum.value < 0.001 || datum.value > 1000 ? format(datum.value, '.0e') : datum.value"
            axis = alt.Axis(values=[float(f"1e{power}") for power in powers], labelExpr=label)
        return {"scale": scale, "axis": axis, "title": title}

    def pin(self, frame: pd.DataFrame, value: str, *others: str) -> pd.DataFrame:
        """Clip the columns. `value` keeps its true figure as `exact`, and gets a marker `shape`."""
        true = frame[value]
        shape = np.select(
            [true > self.high, true < self.low], ["triangle-up", "triangle-down"], "circle"
        )
        clipped = {name: frame[name].clip(self.low, self.high) for name in (value, *others)}
        return frame.assign(exact=[f"{v:.4g}" for v in true], shape=shape, **clipped)


def markers(base: alt.Chart, series: Series, tooltip: list[Any], size: int = 0) -> alt.Chart:
    """Points to hover over, of `size` where on the scale and as triangles where pinned."""
    pinned = alt.datum.shape != "circle"
    shown = alt.when(series.hidden).then(alt.value(0)).when(pinned).then(alt.value(1))
    return base.mark_point(filled=True).encode(
        shape=alt.Shape("shape:N", scale=None),
        size=alt.when(pinned).then(alt.value(70)).otherwise(alt.value(size or 90)),
        opacity=shown.otherwise(alt.value(1 if size else 0)),
        tooltip=[alt.Tooltip("label:N", title="strategy"), *tooltip],
    )


def themed(chart: Any) -> alt.TopLevelMixin:
    return (
        chart.configure(font="Helvetica, Arial, sans-serif")
        .configure_axis(
            gridColor="#ececec", labelFontSize=11, titleFontSize=12, titleFontWeight="normal"
        )
        .configure_legend(labelFontSize=12)
        .configure_view(stroke="#cccccc")
    )
