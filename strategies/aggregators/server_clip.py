"""Clipping the aggregate."""

import math

from clients.support.arrays import Floats
from clients.support.parts import Part, key
from clients.uploads.clip import clipped, clipped_scale


class ServerClip(Part, deterministic=True):
    """Shortens the aggregate to `server_clip`, before any step multiplies it.

    This tames heavy tails, and unlike clipping each client it leaves the fixed point where it was.
    """

    server_clip: float = key(gt=0, tune=(1e-4, 100), on_request=True, off=math.inf)

    def step_scale(self, scale: float, on_gradients: bool) -> float:
        return clipped_scale(scale, self.server_clip, on_gradients)

    def apply(self, aggregate: Floats) -> Floats:
        return clipped(aggregate, self.server_clip)
