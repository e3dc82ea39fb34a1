"""Vega-Lite specifications as plain dicts, since Altair takes longer than a small run to make them."""

from dataclasses import dataclass, field
from typing import Any

VERSION = "6.4.1"
"""The version of vendor/vega-lite.min.js."""

Spec = dict[str, Any]
"""A chart, or any part of one."""


def quantitative(name: str, **keys: Any) -> Spec:
    return {"field": name, "type": "quantitative", **keys}


def nominal(name: str, **keys: Any) -> Spec:
    return {"field": name, "type": "nominal", **keys}


@dataclass(frozen=True)
class Layer:
    """A layer that has no mark yet, so that several can be made from it."""

    encoding: Spec = field(default_factory=dict)
    steps: tuple[Spec, ...] = ()

    def encode(self, **channels: Spec | list[Spec]) -> "Layer":
        return Layer(self.encoding | channels, self.steps)

    def transform(self, *steps: Spec) -> "Layer":
        return Layer(self.encoding, self.steps + steps)

    def where(self, expression: str) -> "Layer":
        return self.transform({"filter": expression})

    def mark(self, kind: str, **look: Any) -> Spec:
        steps = {"transform": list(self.steps)} if self.steps else {}
        return {"mark": {"type": kind, **look}, "encoding": self.encoding, **steps}


def layered(*layers: Spec, **keys: Any) -> Spec:
    return {"layer": list(layers), **keys}


def top_level(chart: Spec) -> Spec:
    """Return the chart as a document, to which data and a theme are yet to be added."""
    return {"$schema": f"https://vega.github.io/schema/vega-lite/v{VERSION}.json", **chart}
