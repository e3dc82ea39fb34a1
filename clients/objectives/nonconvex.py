"""Two non-convex families, whose clients always average to f(x) = Σⱼ φ(xⱼ), with f* = 0.

bump    φ = x²/(1 + x²), which flattens out, and so is not PL
wiggle  φ = x² + 3·sin²x, which is PL
"""

from typing import Any, Literal

import numpy as np

from clients import kernels
from clients.cohorts.cohort import Cohort, Reference
from clients.cohorts.compiled import CompiledCohort
from clients.objectives._family import FamilyKeys, Spread
from clients.objectives._keys import Federation, Traits
from clients.protocol.replies import Description
from clients.protocol.requests import Samples
from clients.support.arrays import Floats
from clients.support.memory import require_memory
from clients.support.noise import Noise

_SMOOTHNESS = {"bump": 2.0, "wiggle": 8.0}
_PL_CONSTANT = {"bump": 0.0, "wiggle": 0.175}
_START = {"bump": 1.0, "wiggle": 3.0}  # beyond where each first turns concave


class NonConvexFamily(CompiledCohort):
    def __init__(self, ids: range, noise: Noise, kind: str, dim: int, spread: Spread) -> None:
        super().__init__(ids, dim, noise)
        deviations = spread.deviations("curvature", dim)
        self.kind, self.tilts = kind, spread.shifts(dim)[self.held]
        self.heights = 1 + spread.curvature * deviations[self.held] / (
            np.abs(deviations).max() or 1
        )

    def loss(self, client: int, x: Floats) -> Floats:
        phi = x**2 + 3 * np.sin(x) ** 2 if self.kind == "wiggle" else x**2 / (1 + x**2)
        return phi @ self.heights[client] + x @ self.tilts[client]

    def gradient(self, client: int, x: Floats) -> Floats:
        slope = 2 * x + 3 * np.sin(2 * x) if self.kind == "wiggle" else 2 * x / (1 + x**2) ** 2
        return self.heights[client] * slope + self.tilts[client]

    def hessian(self, client: int, x: Floats) -> Floats | None:
        if len(self.ids) * self.dim**2 > 1e7:
            return None
        bend = 2 + 6 * np.cos(2 * x) if self.kind == "wiggle" else (2 - 6 * x**2) / (1 + x**2) ** 3
        return np.diag(self.heights[client] * bend)

    def describe(self) -> Description:
        curvature = _SMOOTHNESS[self.kind] * np.abs(self.heights).max(axis=1)
        return Description(np.ones(len(self.ids)), curvature, np.full(self.dim, _START[self.kind]))

    def reference(self, weights: Floats) -> Reference:
        if np.ptp(weights) and (np.ptp(self.heights, axis=0).any() or self.tilts.any()):
            return Reference(L=_SMOOTHNESS[self.kind] * float(np.abs(weights @ self.heights).max()))
        return Reference(0.0, np.zeros(self.dim), _SMOOTHNESS[self.kind], _PL_CONSTANT[self.kind])

    def kernel_data(self, samples: Samples) -> Any:
        return kernels.nonconvex.Separable(self.kind == "wiggle", self.heights, self.tilts)

    def pooled_kernel_data(self, weights: Floats) -> Any:
        return kernels.nonconvex.Separable(
            self.kind == "wiggle", weights[None] @ self.heights, weights[None] @ self.tilts
        )


class NonConvex(FamilyKeys):
    kind: Literal["bump", "wiggle"]

    def build(self, federation: Federation) -> Cohort:
        require_memory(48 * federation.M * self.dim, f"{federation.M:,} clients", "objective.dim")
        spread = self.spread(federation)
        return NonConvexFamily(federation.ids, federation.noise, self.kind, self.dim, spread)

    @property
    def traits(self) -> Traits:
        return Traits(default_metric="loss" if _PL_CONSTANT[self.kind] else "mean_gradient_norm2")
