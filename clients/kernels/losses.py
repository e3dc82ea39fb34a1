"""Losses of a linear model, as functions of the margin ξᵀw and the target."""

from dataclasses import dataclass

import numpy as np

from clients.support.arrays import Floats

KINDS = ("least_squares", "logistic", "huber", "robust")
"""`robust` is e²/(1 + e²) of the residual e, and the one that is not convex."""


@dataclass(frozen=True)
class Loss:
    kind: str
    tau: float = 1.0
    """The residual at which Huber's loss turns from quadratic to linear."""

    def coded(self, targets: Floats) -> Floats:
        """Return the targets as the loss takes them. Logistic's two classes are -1 and +1."""
        return np.where(targets > 0, 1.0, -1.0) if self.kind == "logistic" else targets

    @property
    def is_convex(self) -> bool:
        return self.kind != "robust"

    @property
    def largest_curvature(self) -> float:
        return {"logistic": 0.25, "robust": 2.0, "softmax": 0.5}.get(self.kind, 1.0)

    @property
    def largest_slope(self) -> float | None:
        bounds = {"logistic": 1.0, "softmax": 2**0.5, "huber": self.tau, "robust": 3**1.5 / 8}
        return bounds.get(self.kind)

    def value(self, margin: Floats, target: Floats) -> Floats:
        if self.kind == "logistic":
            return np.logaddexp(0, -target * margin)
        error = np.abs(margin - target)
        if self.kind == "huber":
            return np.where(error <= self.tau, error**2 / 2, self.tau * (error - self.tau / 2))
        return error**2 / (1 + error**2 if self.kind == "robust" else 2)

    def slope(self, margin: Floats, target: Floats) -> Floats:
        if self.kind == "logistic":
            return -target * np.exp(-np.logaddexp(0, target * margin))
        if self.kind == "huber":
            return np.clip(margin - target, -self.tau, self.tau)
        if self.kind == "robust":
            return 2 * (margin - target) / (1 + (margin - target) ** 2) ** 2
        return margin - target

    def curvature(self, margin: Floats, target: Floats) -> Floats:
        if self.kind == "logistic":
            return np.exp(-np.logaddexp(0, margin) - np.logaddexp(0, -margin))
        if self.kind == "huber":
            return (np.abs(margin - target) <= self.tau).astype(np.float64)
        if self.kind == "robust":
            return (2 - 6 * (margin - target) ** 2) / (1 + (margin - target) ** 2) ** 3
        return np.ones_like(margin)
