"""Kernels for fᵢ(x) = Σⱼ heightᵢⱼ·φ(xⱼ) + tiltᵢᵀx."""

import math
from typing import NamedTuple

from clients.kernels import rounds
from clients.kernels.functions import cos_sin, nearest
from clients.kernels.jit import implements, inline
from clients.kernels.packs import Pack, load, repeat, store
from clients.kernels.tiles import Tile, Workspace
from clients.support.arrays import Floats


class Separable(NamedTuple):
    wiggles: bool
    heights: Floats
    tilts: Floats


@inline
def _loss_and_set_gradient(data: Separable, client: int, y: Tile, out: Tile) -> Pack:
    total = repeat(0.0)
    for j in range(len(y)):
        x, height, tilt = load(y, j), data.heights[client, j], data.tilts[client, j]
        if data.wiggles:
            turns = x * (0.5 / math.pi)
            cos, sin = cos_sin(turns - nearest(turns))
            value, slope = x * x + 3.0 * sin * sin, 2.0 * x + 6.0 * sin * cos
        else:
            inverse = 1.0 / (1.0 + x * x)
            value, slope = x * x * inverse, 2.0 * x * inverse * inverse
        total += height * value + tilt * x
        store(out, j, height * slope + tilt)
    return total


@implements(rounds.gradient, Separable)
def _gradient(
    data: Separable,
    client: int,
    y: Tile,
    samples: rounds.Samples,
    trials: Pack,
    first: int,
    counts: Pack,
    work: Workspace,
) -> Pack:
    _loss_and_set_gradient(data, client, y, work.gradient)
    return repeat(0.0)


@implements(rounds.loss_and_gradient, Separable)
def _loss_and_gradient(data: Separable, work: Workspace) -> Pack:
    return _loss_and_set_gradient(data, 0, work.x, work.gradient)
