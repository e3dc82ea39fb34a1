"""Flower both ways: our algorithms in a user's own app, and Flower's strategies in a scenario."""

from strategies.flower.hosted.algorithm import Flower

__all__ = ["Flower"]
