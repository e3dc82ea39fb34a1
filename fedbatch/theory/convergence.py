"""The high-probability bounds on Batched FL."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from clients.support.arrays import Floats

_SHARES = special.expit(np.linspace(-30, 12, 400))
"""The values of θ that the moment bound tries, as shares of the largest possible."""


@dataclass(frozen=True)
class Constants:
    """The constants of a run of Batched FL, and the bounds that follow from them."""

    L: float
    mu: float
    """The PL constant. At 0, the bounds are on the mean squared gradient, not on suboptimality."""
    step: float
    start: float
    """An upper bound on f(x₀) − inf f."""
    sigma: float
    dim: int
    H: int
    samples: float
    """The number of samples behind one update: MH, or its equivalent under unequal weights."""
    variance: float | None = None
    """The variance of one coordinate of a sample's noise, if that is a built-in light one alone."""

    def published(self, K: int, delta: float) -> float:
        """Return the paper's bound after K updates, which holds for steps up to 1/(2L)."""
        V = 3 * self.sigma**2 * math.log(2 * self.dim * K * self.H / delta) / self.samples
        if self.mu:
            return (1 - self.step * self.mu / 2) ** K * self.start + 4 * V / self.mu
        return 4 * self.start / (self.step * K) + 8 * V

    def sharp(self, K: int, delta: float) -> float:
        """Return the sharper bound after K updates, which holds for steps up to 1/L."""
        V = 3 * self.sigma**2 * math.log(2 * K / delta) / self.samples
        if self.mu:
            return max(1 - self.step * self.mu, 0) ** K * self.start + V / (2 * self.mu)
        return 2 * self.start / (self.step * K) + V

    @np.errstate(all="ignore")
    def moment(self, K: int, deltas: Floats) -> Floats:
        """Return the bound after 0 to K updates, as [K + 1, deltas]. It needs PL and a step below 2/L.

        E exp(θ·r) after an update is at most a multiple of E exp(θ′·r) before it. Going back to the
        start and using Markov's inequality once needs no union bound over rounds.
        """
        step, L = self.step, self.L
        descent, cross = step * (1 - step * L / 2), (step * (1 - step * L)) ** 2 / 2
        laws = [(1, 1.5 * self.sigma**2)] + [(self.dim, self.variance)] * bool(self.variance)
        p, v = np.repeat(np.array(laws, float), len(_SHARES), axis=0).T
        v = np.maximum(v / self.samples, 1e-100)
        theta = last = np.tile(_SHARES, len(laws)) / (L * step**2 * v)
        logs, total, bounds = -np.log(deltas)[:, None], 0.0, np.empty((K + 1, len(deltas)))
        for k in range(K + 1):
            bounds[k] = np.fmin.reduce((theta * self.start + total + logs) / last, axis=1)
            used = theta * L * step**2 * v
            total = total - p / 2 * np.log1p(-used)  # NaN rules this θ out
            gain = descent - theta * cross * v / (1 - used)
            theta = theta * np.maximum(1 - 2 * gain * np.where(gain >= 0, self.mu, L), 0)
        return bounds

    def anchored(self, K: int, delta: float, error: float, slope: float) -> float:
        """Return the bound after K updates that needs strong convexity and a step below 2/L.

        `error` and `slope` are r and |∇f| after K updates without noise. The run stays near there.
        """
        kept = max(abs(1 - self.step * self.mu), abs(1 - self.step * self.L)) ** 2
        V = self.step**2 / self.samples * (K if kept >= 1 else min((1 - kept**K) / (1 - kept), K))
        distance2, log = 3 * self.sigma**2 * V * math.log(2 / delta), -math.log(delta)
        if self.variance:
            spread = self.dim + 2 * math.sqrt(self.dim * log) + 2 * log
            distance2 = min(distance2, self.variance * V * spread)
        return error + slope * math.sqrt(distance2) + self.L * distance2 / 2
