"""Distributions of examples whose risk is known exactly."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from clients.support import streams
from clients.support.arrays import Floats, Ints

_SPHERE_POOL = 8192


@dataclass(frozen=True)
class Population:
    """The mean loss over these rows is the population's risk."""

    features: sparse.csr_array
    targets: Floats

    @property
    def largest_target(self) -> float:
        return float(np.abs(self.targets).max())

    def draw(
        self, key: streams.Key, trials: Ints, count: int
    ) -> tuple[sparse.csr_array, Floats, Ints]:
        """Return rows with their targets, and [trials, count] independent picks among them."""
        picks = [
            streams.fractions(key, chunk.reshape(len(chunk), -1), 0, np.arange(count), 0)
            for chunk in _chunks(trials, count)
        ]
        places = (np.concatenate(picks) * len(self.targets)).astype(np.int64)
        return self.features, self.targets, places


@dataclass(frozen=True)
class Sphere(Population):
    """ξ uniform on the unit sphere and y = ξᵀw° ± noise, where w° has equal coordinates and length 1."""

    dim: int
    noise: float

    @property
    def largest_target(self) -> float:
        return 1 + self.noise

    def draw(
        self, key: streams.Key, trials: Ints, count: int
    ) -> tuple[sparse.csr_array, Floats, Ints]:
        chunks = _chunks(trials, count * self.dim)
        normals = [
            streams.normals(key, chunk.reshape(len(chunk), -1), 0, np.arange(count), self.dim + 1)
            for chunk in chunks
        ]
        drawn = np.concatenate(normals).reshape(-1, self.dim + 1)
        points = drawn[:, 1:] / np.linalg.norm(drawn[:, 1:], axis=1, keepdims=True)
        rows = _label(points, np.sign(drawn[:, 0]) * self.noise, self.features.shape[1] > self.dim)
        return *rows, np.arange(len(points)).reshape(len(trials), count)


def sphere_population(
    dim: int, noise: float, intercept: bool, loss: str, stream: str
) -> Population:
    """Return the whole sphere for least squares, whose risk on it is exact, or else a fixed pool."""
    # ±eⱼ with both signs of the noise have the sphere's first and second moments, and so its risk.
    axes = sparse.vstack([sign * sparse.eye_array(dim) for sign in (1, 1, -1, -1)], format="csr")
    sphere = Sphere(*_label(axes, np.repeat([noise, -noise] * 2, dim), intercept), dim, noise)
    if loss == "least_squares":
        return sphere
    key = streams.stream_key(stream, "pool")
    features, targets, _ = sphere.draw(key, np.zeros(1, np.int64), _SPHERE_POOL)
    if loss == "logistic":  # the noise is two points, so it is spread out before the sign is taken
        key = streams.stream_key(stream, "labels")
        spread = streams.fractions(key, 0, 0, np.arange(_SPHERE_POOL), 0)
        clean = features[:, :dim].sum(axis=1) / np.sqrt(dim)
        targets = np.where(clean + (targets - clean) * spread > 0, 1.0, -1.0)
    return Population(features, targets)


def _label(
    points: Floats | sparse.csr_array, errors: Floats, intercept: bool
) -> tuple[sparse.csr_array, Floats]:
    count, dim = points.shape
    features = sparse.csr_array(points)
    if intercept:
        features = sparse.hstack([features, sparse.csr_array(np.ones((count, 1)))], format="csr")
    return features, points.sum(axis=1) / np.sqrt(dim) + errors


def _chunks(trials: Ints, size: int) -> list[Ints]:
    """Return the trials in chunks so small that the generator's temporaries stay in the cache."""
    return np.array_split(trials, min(len(trials), 1 + len(trials) * size // 2**15))
