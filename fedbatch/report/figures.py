"""Finding the figures that a set of results supports."""

import pkgutil
import re
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import altair as alt

from clients.errors import suggestion
from fedbatch.base.errors import InputError
from fedbatch.report import charts
from fedbatch.report.points import Points
from fedbatch.report.style import themed
from fedbatch.results.data import ResultData


@dataclass(frozen=True)
class Figure:
    kind: str
    title: str
    caption: str
    draw: Callable[[], Any]
    order: int
    """Its place in the report."""
    points: Points | None = None
    """For a chart that shows one sweep point at a time."""

    def chart(self, point: int = 0) -> alt.TopLevelMixin:
        drawn = self.draw()
        return themed(self.points.choosing(drawn, point) if self.points else drawn)


def kind_for(family: str, key: str) -> str:
    """Return the kind of one key's chart, which is safe as an id and a file's name."""
    return f"{family}_" + re.sub(r"\W", "_", key, flags=re.ASCII)


def figures(results: ResultData) -> list[Figure]:
    names = (f"{charts.__name__}.{module.name}" for module in pkgutil.iter_modules(charts.__path__))
    found = [figure for name in names for figure in import_module(name).figures(results)]
    return sorted(found, key=lambda figure: figure.order)


def chart(results: ResultData, kind: str, point: int) -> alt.TopLevelMixin:
    available = {figure.kind: figure for figure in figures(results)}
    kind = "rounds" if kind == "curves" else kind
    if kind not in available:
        raise InputError(f"these results have no {kind!r} chart. {suggestion(kind, available)}")
    return available[kind].chart(point)
