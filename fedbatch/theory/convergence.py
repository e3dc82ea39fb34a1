"""The high-probability bounds on Batched FL."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Constants:
    mu: float
    """0 without PL. The bounds are then on the mean squared gradient, not on suboptimality."""
    step: float
    start: float
    """f(x₀) − inf f, or more."""
    sigma: float
    dim: int
    H: int
    samples: float
    """Behind one update: MH, or its equivalent under unequal weights."""

    def published(self, K: int, delta: float) -> float:
        """For steps up to 1/(2L)."""
        V = 3 * self.sigma**2 * math.log(2 * self.dim * K * self.H / delta) / self.samples
        if self.mu:
            return (1 - self.step * self.mu / 2) ** K * self.start + 4 * V / self.mu
        return 4 * self.start / (self.step * K) + 8 * V

    def sharp(self, K: int, delta: float) -> float:
        """For steps up to 1/L."""
        V = 3 * self.sigma**2 * math.log(2 * K / delta) / self.samples
        if self.mu:
            return max(1 - self.step * self.mu, 0) ** K * self.start + V / (2 * self.mu)
        return 2 * self.start / (self.step * K) + V
