"""Aggregators: how the server makes one vector of the clients' messages."""

from strategies.aggregators.base import Aggregator

__all__ = ["Aggregator"]
