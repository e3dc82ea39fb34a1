"""The noise of `clients.support.noise`, for a pack of trials."""

from typing import NamedTuple

from clients.kernels.functions import cos_sin, exp, log
from clients.kernels.jit import helper
from clients.kernels.packs import Pack, anywhere, load, repeat, sqrt, store, where
from clients.kernels.streams import fill_uniforms
from clients.kernels.tiles import Tile, add_scaled, dot
from clients.support.noise import KINDS
from clients.support.streams import Key

NONE, GAUSSIAN, RADEMACHER, SPHERE, UNIFORM, STUDENT, PARETO = range(len(KINDS))


class NoiseLaw(NamedTuple):
    kind: int
    scale: float
    nu: float
    averages_at_once: bool


@helper
def add_noise(
    law: NoiseLaw,
    key: Key,
    trials: Pack,
    client: int,
    first: int,
    counts: Pack,
    target: Tile,
    draws: Tile,
) -> None:
    """Add the mean noise of each lane's `counts` samples from `first` on."""
    if law.kind == NONE:
        return
    dim, divisor = len(target), counts
    if law.averages_at_once:
        divisor, counts = sqrt(counts), where(counts > 0.0, 1.0, 0.0)
    share, offset = law.scale / divisor, 0
    while anywhere(counts > offset):
        heavy = law.kind == STUDENT or law.kind == PARETO
        fill_uniforms(key, trials, client, first + offset, 2 * dim if heavy else dim, draws)
        if heavy:
            for j in range(dim):
                size = exp(log(load(draws, 2 * j)) * (-1 / law.nu))
                turns = load(draws, 2 * j + 1) - 0.5
                if law.kind == STUDENT:
                    store(draws, j, sqrt(law.nu * (size * size - 1.0)) * cos_sin(turns)[0])
                else:
                    store(draws, j, where(turns > 0.0, size, 0.0 - size))
        elif law.kind == GAUSSIAN or law.kind == SPHERE:
            for j in range(0, dim, 2):
                store(draws, j, -2.0 * log(load(draws, j)))
            for j in range(0, dim, 2):  # apart, so that each loop has one slow division or root
                radius = sqrt(load(draws, j))
                cos, sin = cos_sin(load(draws, j + 1) - 0.5)
                store(draws, j, radius * cos)
                store(draws, j + 1, radius * sin)
        else:
            for j in range(dim):
                value = 2.0 * load(draws, j) - 1.0
                store(draws, j, where(value > 0.0, 1.0, -1.0) if law.kind == RADEMACHER else value)
        factor = repeat(1.0) / sqrt(dot(draws, draws, dim)) * share if law.kind == SPHERE else share
        add_scaled(target, where(counts > offset, factor, 0.0), draws)
        offset += 1
