"""Clipping a message's length."""

import math
from typing import Any

import numpy as np

from clients.solvers.client import Client
from clients.support.arrays import Arrays, Floats
from clients.support.keys import key
from clients.uploads.base import Upload


def clipped(vectors: Floats, bound: Any) -> Floats:
    """Return u·min(1, bound/‖u‖) for each vector u on the last axis. Zero stays zero."""
    lengths = np.sqrt(np.einsum("...j,...j->...", vectors, vectors))[..., None]
    if np.isinf(lengths).any():  # the squares may overflow where the length does not
        lengths = np.hypot.reduce(vectors, axis=-1, keepdims=True)
    return vectors * (bound / np.maximum(lengths, bound))


def clipped_scale(scale: float, bound: float, on_gradients: bool) -> float:
    """Return the step that suits clipped messages. A clipped gradient is safe at any curvature."""
    return max(scale, 1 / bound) if on_gradients else scale


class Clip(Upload, added_by="clip", deterministic=True):
    """The message u·min(1, clip/‖u‖). On unlike clients this moves the fixed point, even without noise."""

    clip: float = key(gt=0, tune=(1e-4, 100), on_request=True, off=math.inf)

    def suited_step(self, scale: float, on_gradients: bool) -> float:
        return clipped_scale(scale, self.clip, on_gradients)

    def apply(self, message: Floats, state: Arrays, client: Client) -> Floats:
        return clipped(message, self.clip)
