"""Finding the figures that a set of results supports."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module

import altair as alt

from fedbatch.errors import InputError, suggestion
from fedbatch.report import charts
from fedbatch.report.style import themed
from fedbatch.results.results import Results


@dataclass(frozen=True)
class Figure:
    kind: str
    title: str
    caption: str
    draw: Callable[[], alt.TopLevelMixin]
    order: int
    """Its place in the report."""

    def chart(self) -> alt.TopLevelMixin:
        return themed(self.draw())


def figures(results: Results) -> list[Figure]:
    modules = (
        import_module(f"{charts.__name__}.{m.name}") for m in pkgutil.iter_modules(charts.__path__)
    )
    found = [figure for module in modules for figure in module.figures(results)]
    return sorted(found, key=lambda figure: figure.order)


def chart(results: Results, kind: str) -> alt.TopLevelMixin:
    available = {figure.kind: figure for figure in figures(results)}
    kind = "rounds" if kind == "curves" else kind
    if kind not in available:
        raise InputError(f"these results have no {kind!r} chart. {suggestion(kind, available)}")
    return available[kind].chart()
