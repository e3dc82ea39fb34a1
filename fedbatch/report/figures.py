"""What a chart is, and finding those that a set of results supports."""

import math
import pkgutil
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any

import pandas as pd

from fedbatch.report import charts
from fedbatch.report.points import Points, Slices
from fedbatch.report.style import for_vega
from fedbatch.report.vega_lite import Spec


@dataclass
class Drawing:
    """A chart and its data, which the page, a notebook and an export each combine in their own way."""

    frame: pd.DataFrame
    chart: Spec
    x_axes: Mapping[str, Spec] = field(default_factory=dict)
    """The x axes on offer, by chart kind."""

    def __post_init__(self) -> None:
        self.frame = self.frame.drop(columns="cell", errors="ignore")  # no chart draws it

    def x_axis(self, kind: str) -> Spec:
        """Return the keys that give the chart that x axis, and leave out what cannot be drawn on it."""
        x = self.x_axes[kind]
        least = "> 0" if x["scale"]["type"] == "log" else "!= null"
        return {"encoding": {"x": x}, "transform": [{"filter": f"datum.{x['field']} {least}"}]}


@dataclass(frozen=True)
class Figure:
    kind: str
    title: str
    caption: str
    draw: Callable[[], Drawing]
    order: int
    """Its place in the report."""
    metrics: Mapping[str, Callable[[], Drawing]] = field(default_factory=dict)
    """The drawing of each metric, where a reader can choose. The first is `draw`."""
    kinds: tuple[str, ...] = ()
    """The chart kinds of its x axes, where a reader can choose."""
    dashed: bool = True
    """Whether dashes tell the strategies apart."""
    slices: Slices | None = None
    """The parts of its data. A figure of one point at a time is given one for each point."""

    @property
    def shows_sweep(self) -> bool:
        """Whether it shows the whole sweep, and so comes before the table of results."""
        return self.order < 10


Finder = Callable[[Points], Iterator[Figure]]


def kind_for(family: str, key: str) -> str:
    """Return the kind of one key's chart, which is safe as an id and a file's name."""
    return f"{family}_" + re.sub(r"\W", "_", key, flags=re.ASCII)


def for_each_run(figures_of: Finder) -> Finder:
    """Return a finder that gives each run of a comparison its own figures, where no dash can tell runs apart."""

    def apart(points: Points) -> Iterator[Figure]:
        for place, own in enumerate(points.of_each_run()):
            run = next(iter(own.rows.values())).run_name
            kind, title = f"_{place + 1}" * bool(place), f": {run}" * bool(run)
            for figure in figures_of(own):
                yield replace(figure, kind=figure.kind + kind, title=figure.title + title)

    return apart


def figures(points: Points) -> list[Figure]:
    names = (f"{charts.__name__}.{module.name}" for module in pkgutil.iter_modules(charts.__path__))
    found = (figure for name in names for figure in import_module(name).figures(points))
    sliced = (each if each.shows_sweep else replace(each, slices=points.slices) for each in found)
    return sorted(sliced, key=lambda figure: figure.order)


def plain_rows(frame: pd.DataFrame) -> list[list[Any]]:
    """Return the frame's rows for JSON, at six digits, which keeps a page small."""

    def plain(value: Any) -> Any:
        if isinstance(value, float):
            return float(f"{value:.6g}") if math.isfinite(value) else None
        return for_vega(value) if isinstance(value, str) else value

    return [list(map(plain, row)) for row in frame.to_dict("split")["data"]]


def records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    return [dict(zip(frame.columns, row, strict=True)) for row in plain_rows(frame)]
