"""Aggregators: how the server makes one vector of the clients' messages."""

from strategies.aggregators.base import Aggregator
from strategies.aggregators.mean import Mean
from strategies.aggregators.private import Private
from strategies.aggregators.robust import (
    CenteredClip,
    GeometricMedian,
    Krum,
    Median,
    Robust,
    TrimmedMean,
)

__all__ = [
    "AGGREGATORS",
    "Aggregator",
    "CenteredClip",
    "GeometricMedian",
    "Krum",
    "Mean",
    "Median",
    "Private",
    "Robust",
    "TrimmedMean",
]

AGGREGATORS: dict[str, type[Aggregator]] = {
    "mean": Mean,
    "median": Median,
    "trimmed_mean": TrimmedMean,
    "krum": Krum,
    "geometric_median": GeometricMedian,
    "centered_clip": CenteredClip,
}
