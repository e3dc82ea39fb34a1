"""Losses of a linear model, as functions of the margin ξᵀw and the target."""

from dataclasses import dataclass

import numpy as np

from clients.arrays import Floats

KINDS = ("least_squares", "logistic", "huber")


@dataclass(frozen=True)
class Loss:
    kind: str
    tau: float = 1.0
    """Where Huber's loss turns from quadratic to linear."""

    @property
    def largest_curvature(self) -> float:
        return 0.25 if self.kind == "logistic" else 1.0

    def value(self, margin: Floats, target: Floats) -> Floats:
        if self.kind == "logistic":
            return np.logaddexp(0, -target * margin)
        error = np.abs(margin - target)
        if self.kind == "huber":
            return np.where(error <= self.tau, error**2 / 2, self.tau * (error - self.tau / 2))
        return error**2 / 2

    def slope(self, margin: Floats, target: Floats) -> Floats:
        if self.kind == "logistic":
            return -target * np.exp(-np.logaddexp(0, target * margin))
        if self.kind == "huber":
            return np.clip(margin - target, -self.tau, self.tau)
        return margin - target

    def curvature(self, margin: Floats, target: Floats) -> Floats:
        if self.kind == "logistic":
            return np.exp(-np.logaddexp(0, margin) - np.logaddexp(0, -margin))
        if self.kind == "huber":
            return (np.abs(margin - target) <= self.tau).astype(np.float64)
        return np.ones_like(margin)
