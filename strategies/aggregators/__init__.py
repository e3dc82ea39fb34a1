"""Aggregators: how the server makes one vector of the clients' messages."""

from strategies.aggregators.base import Aggregator
from strategies.aggregators.mean import Mean

__all__ = ["AGGREGATORS", "Aggregator", "Mean"]

AGGREGATORS: dict[str, type[Aggregator]] = {"mean": Mean}
