"""What a chart is, and finding those that a set of results supports."""

import math
import pkgutil
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

import altair as alt
import pandas as pd

from fedbatch.report import charts
from fedbatch.report.points import Points, Slices
from fedbatch.report.style import for_vega
from fedbatch.results.data import ResultData


@dataclass(frozen=True)
class Drawing:
    """A chart and its data, which the page, a notebook and an export each put together in their own way."""

    frame: pd.DataFrame
    chart: Any
    x_axes: Mapping[str, alt.X] = field(default_factory=dict)
    """Has those that a reader can choose from, by the kind of chart that each makes."""

    def x_axis(self, kind: str) -> dict[str, Any]:
        """Return the keys that give the chart that x axis, and leave out what cannot be drawn on it."""
        x: Any = self.x_axes[kind].to_dict()
        least = "> 0" if x["scale"]["type"] == "log" else "!= null"
        return {"encoding": {"x": x}, "transform": [{"filter": f"datum.{x['field']} {least}"}]}


@dataclass(frozen=True)
class Figure:
    kind: str
    title: str
    caption: str
    draw: Callable[[], Drawing]
    order: int
    """Is its place in the report. Those below 10 show the whole sweep, and come before its table."""
    slices: Slices | None = None
    metrics: Mapping[str, Callable[[], Drawing]] = field(default_factory=dict)
    """Has its drawing of each metric, where a reader can choose. The first is `draw`."""
    kinds: tuple[str, ...] = ()
    """Names its x axes, where a reader can choose."""
    dashes_strategies: bool = True
    """Is false where dashes stand for something else, or there are no lines."""


def kind_for(family: str, key: str) -> str:
    """Return the kind of one key's chart, which is safe as an id and a file's name."""
    return f"{family}_" + re.sub(r"\W", "_", key, flags=re.ASCII)


def figures(results: ResultData, points: Points) -> list[Figure]:
    names = (f"{charts.__name__}.{module.name}" for module in pkgutil.iter_modules(charts.__path__))
    found = [figure for name in names for figure in import_module(name).figures(results, points)]
    return sorted(found, key=lambda figure: figure.order)


def plain_rows(frame: pd.DataFrame) -> list[list[Any]]:
    """Return the frame's rows for JSON, at six digits, which keeps a page small."""

    def plain(value: Any) -> Any:
        if isinstance(value, float):
            return float(f"{value:.6g}") if math.isfinite(value) else None
        return for_vega(value) if isinstance(value, str) else value

    return [list(map(plain, row)) for row in frame.to_dict("split")["data"]]


def records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    return [dict(zip(frame.columns, row, strict=True)) for row in plain_rows(frame)]


def without_data(chart: Any) -> dict[str, Any]:
    """Return a chart's specification, to which data and a theme are yet to be added."""
    spec = chart.properties(data=alt.NamedData("rows")).to_dict(validate=False)
    return {key: value for key, value in spec.items() if key not in ("data", "config")}
