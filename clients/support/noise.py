"""Additive gradient noise, scaled so that E exp(|e|²/σ²) = exp(1): σ is the theory's."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from clients.support import streams
from clients.support.arrays import Floats, Ints

KINDS = ("none", "gaussian", "rademacher", "sphere", "uniform", "student", "pareto")
HEAVY_TAILED = ("student", "pareto")
"""The kinds with no finite σ. They have the variance of Gaussian noise with the same `sigma`."""


@dataclass(frozen=True)
class Noise:
    kind: str = "none"
    sigma: float = 0.0
    nu: float = 3.0
    """The tail index of heavy-tailed noise."""
    fast: bool = False
    """Whether to draw the mean of many samples at once, where that is exact in distribution."""

    @property
    def averages_at_once(self) -> bool:
        return self.fast and self.kind == "gaussian"

    def scale(self, dim: int) -> float:
        """Return the factor on a standard draw, such as a normal, a sign or a unit vector."""
        if self.kind == "rademacher":
            return self.sigma / math.sqrt(dim)
        if self.kind == "sphere":
            return self.sigma
        if self.kind == "uniform":
            return self.sigma * math.sqrt(_uniform_half_width2(dim))
        to_unit_variance = (self.nu - 2) / self.nu if self.kind in HEAVY_TAILED else 1
        return self.sigma * math.sqrt(-math.expm1(-2 / dim) / 2 * to_unit_variance)

    def variance(self, dim: int) -> float:
        """Return the variance of one coordinate. For a light noise it is a sub-Gaussian proxy too."""
        of_a_standard_draw = {"none": 0, "sphere": 1 / dim, "uniform": 1 / 3}.get(self.kind, 1)
        if self.kind in HEAVY_TAILED:
            of_a_standard_draw = self.nu / (self.nu - 2)
        return self.scale(dim) ** 2 * of_a_standard_draw

    def draw(self, key: streams.Key, trials: Ints, client: int, sample: int, dim: int) -> Floats:
        """Return one sample's noise in each trial, as [trials, dim]."""
        if self.kind == "none":
            return np.zeros((len(trials), dim))
        if self.kind in ("gaussian", "sphere"):
            draws = streams.normals(key, trials, client, sample, dim)
            if self.kind == "sphere":
                draws = draws / np.linalg.norm(draws, axis=1, keepdims=True)
        elif self.kind in HEAVY_TAILED:
            pairs = streams.uniforms(key, trials, client, sample, 2 * dim)
            size, turns = pairs[:, 0::2] ** (-1 / self.nu), pairs[:, 1::2] - 0.5
            draws = size * np.sign(turns)
            if self.kind == "student":  # Bailey's polar method
                draws = np.sqrt(self.nu * (size**2 - 1)) * np.cos(2 * np.pi * turns)
        else:
            draws = 2 * streams.uniforms(key, trials, client, sample, dim) - 1
            if self.kind == "rademacher":
                draws = np.sign(draws)
        return self.scale(dim) * draws

    def mean(
        self, key: streams.Key, trials: Ints, client: int, first: int, counts: Ints, dim: int
    ) -> Floats:
        """Return the mean noise of each trial's `counts` samples from `first` on."""
        divisor = np.maximum(counts, 1)[:, None]
        if self.kind == "none" or self.averages_at_once:
            return self.draw(key, trials, client, first, dim) / np.sqrt(divisor)
        total = np.zeros((len(trials), dim))
        for offset in range(counts.max()):
            total += (offset < counts)[:, None] * self.draw(
                key, trials, client, first + offset, dim
            )
        return total / divisor


@lru_cache
def _uniform_half_width2(dim: int) -> float:
    from scipy import optimize, special  # slow to import, and a deployed node imports every round

    def excess(u: float) -> float:
        return dim * math.log(special.hyp1f1(0.5, 1.5, u)) - 1

    return float(optimize.brentq(excess, 1 / dim, 3.001 / dim, xtol=1e-300))
