"""The noise of `clients.support.noise`, for a pack of trials."""

from typing import Any, NamedTuple

from clients.kernels.functions import cos_sin, exp, log
from clients.kernels.jit import helper, inline
from clients.kernels.packs import WIDTH, Pack, anywhere, load, repeat, sqrt, store, where
from clients.kernels.streams import fill_uniforms
from clients.kernels.tiles import Tile, Workspace, add_scaled, dot, set_scaled
from clients.support.arrays import Floats
from clients.support.noise import KINDS
from clients.support.streams import WORD, Key

NONE, GAUSSIAN, RADEMACHER, SPHERE, UNIFORM, STUDENT, PARETO = range(len(KINDS))


class NoiseSource(NamedTuple):
    kind: int
    scale: float
    nu: float
    averages_at_once: bool
    key: Key
    kept: Floats
    """Recent draws as [packs of trials, clients, samples, dim, WIDTH]. It is empty if none are kept."""
    owners: Any
    """The sample and the trial that each kept draw belongs to, as [packs, clients, samples, WIDTH]."""


@helper
def fill_noise(
    kind: int, nu: float, key: Key, trials: Pack, client: int, sample: int, dim: int, draws: Tile
) -> None:
    """Set `dim` rows of `draws` to one sample's noise, as yet unscaled."""
    heavy = kind in (STUDENT, PARETO)
    fill_uniforms(key, trials, client, sample, 2 * dim if heavy else dim, draws)
    if heavy:
        for j in range(dim):
            size = exp(log(load(draws, 2 * j)) * (-1 / nu))
            turns = load(draws, 2 * j + 1) - 0.5
            if kind == STUDENT:
                store(draws, j, sqrt(nu * (size * size - 1.0)) * cos_sin(turns)[0])
            else:
                store(draws, j, where(turns > 0.0, size, 0.0 - size))
    elif kind in (GAUSSIAN, SPHERE):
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
            store(draws, j, where(value > 0.0, 1.0, -1.0) if kind == RADEMACHER else value)


@inline
def _keep(
    noise: NoiseSource, trials: Pack, client: int, sample: int, work: Workspace
) -> tuple[int, int, int]:
    """Return where a sample's noise is kept, after drawing it if other noise was there."""
    store(work.words, 0, trials | repeat(sample) << 32)
    pack = int(work.words[0, 0] & WORD) // WIDTH % len(noise.kept)
    slot = pack, client, sample % noise.kept.shape[2]
    owners, is_there = noise.owners[slot], True
    for lane in range(WIDTH):
        is_there &= owners[lane] == work.words[0, lane]
    if not is_there:
        fill_noise(noise.kind, noise.nu, noise.key, trials, client, sample, len(work.x), work.noise)
        set_scaled(noise.kept[slot], repeat(1.0), work.noise)
        store(owners, 0, load(work.words, 0))
    return slot


@inline
def add_noise(
    noise: NoiseSource,
    trials: Pack,
    client: int,
    first: int,
    counts: Pack,
    work: Workspace,
    weight: float = 1.0,
) -> None:
    """Add the mean noise of each lane's `counts` samples from `first` on to `work.gradient`."""
    if noise.kind == NONE:
        return
    dim, divisor = len(work.gradient), counts
    if noise.averages_at_once:
        divisor, counts = sqrt(counts), where(counts > 0.0, 1.0, 0.0)
    share, offset = weight * noise.scale / divisor, 0
    while anywhere(counts > offset):
        draws, sample = work.noise, first + offset
        if len(noise.kept):
            draws = noise.kept[_keep(noise, trials, client, sample, work)]
        else:
            fill_noise(noise.kind, noise.nu, noise.key, trials, client, sample, dim, draws)
        factor = (
            repeat(1.0) / sqrt(dot(draws, draws, dim)) * share if noise.kind == SPHERE else share
        )
        add_scaled(work.gradient, where(counts > offset, factor, 0.0), draws)
        offset += 1
