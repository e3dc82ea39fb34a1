"""Synthetic families, whose clients differ in curvature and in where their minima lie."""

from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from clients.objectives._keys import MAX_DIM, Federation, ObjectiveKeys
from clients.support import streams
from clients.support.arrays import Floats
from clients.support.key_types import NonNegative


class Spread(NamedTuple):
    """How far M clients depart from their mean.

    Aligned clients are one draw and its negative, with one client at zero if M is odd. Their
    differences do not average out as M grows.
    """

    M: int
    curvature: float
    shift: float
    aligned: bool
    stream: str

    def deviations(self, purpose: str, size: int) -> Floats:
        """Return Gaussian draws as [M, size], with mean zero over clients."""
        M, key = self.M, streams.stream_key(self.stream, purpose)
        if self.aligned:
            return np.outer(
                np.sign((M - 1) / 2 - np.arange(M)), streams.normals(key, 0, 0, 0, size)
            )
        chunks = np.array_split(np.arange(M), min(M, 1 + M * size // 2**16))
        draws = np.concatenate([streams.normals(key, 0, chunk, 0, size) for chunk in chunks])
        return draws - draws.mean(axis=0)

    def shifts(self, dim: int) -> Floats:
        """Return vectors with mean zero and mean squared length shift². A lone client has none."""
        draws = self.deviations("shift", dim)
        return self.shift * (draws / (np.sqrt(np.mean(np.sum(draws**2, axis=1))) or 1))


class FamilyKeys(ObjectiveKeys):
    dim: Annotated[int, Field(ge=1, le=MAX_DIM)] = 20
    curvature: NonNegative = 0.9
    shift: NonNegative = 1.0
    aligned: bool = False

    def spread(self, federation: Federation) -> Spread:
        curvature, shift = (federation.heterogeneity * v for v in (self.curvature, self.shift))
        return Spread(federation.M, curvature, shift, self.aligned, federation.stream)
