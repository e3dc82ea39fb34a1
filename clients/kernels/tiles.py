"""Tiles: [rows, WIDTH] arrays that hold a vector for each lane of a pack."""

import threading
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from clients.arrays import Floats, Ints
from clients.kernels.jit import helper, inline
from clients.kernels.packs import WIDTH, Pack, load, repeat, store, where

Tile = Floats


class Workspace(NamedTuple):
    """Scratch memory for one kernel call."""

    x: Tile
    y: Tile
    gradient: Tile
    velocity: Tile
    total: Tile
    iterates: Tile
    correction: Tile
    noise: Tile
    reals: Tile
    """Two rows for each row of a batch."""
    words: Any
    """Likewise."""
    lanes: Ints
    """Which of the request's lanes each column is."""


_recent = threading.local()


def workspace(dim: int, batch: int = 1) -> Workspace:
    """This thread's workspace. The last few are kept, since a round may last microseconds."""
    if not hasattr(_recent, "workspace"):
        _recent.workspace = lru_cache(maxsize=3)(_allocate)
    return _recent.workspace(dim, batch)


def _allocate(dim: int, batch: int) -> Workspace:
    x, y, gradient, velocity, total, iterates, correction = (_aligned(dim) for _ in range(7))
    reals, words = _aligned(2 * batch), _aligned(2 * batch).view(np.uint64)
    return Workspace(
        x,
        y,
        gradient,
        velocity,
        total,
        iterates,
        correction,
        _aligned(2 * dim + 3),
        reals,
        words,
        np.zeros(WIDTH, np.int64),
    )


def _aligned(rows: int) -> Tile:
    """Starts on a cache line: a vector that straddles two takes twice as long to load."""
    memory = np.zeros(rows * WIDTH + 8)
    skip = -memory.ctypes.data % 64 // 8
    return memory[skip : skip + rows * WIDTH].reshape(rows, WIDTH)


@inline
def lane_values(values: Any, start: int, spare: Any) -> Pack:
    """The pack from `values[start]` on. The last value stands in for those past the end."""
    if len(values) == 1:
        return repeat(values[0])
    for lane in range(WIDTH):
        spare[0, lane] = values[min(start + lane, len(values) - 1)]
    return load(spare, 0)


@helper
def read_lanes(source: Floats, start: int, work: Workspace) -> None:
    """Begin a tile: into `work.x`, the models from `start` on."""
    for lane in range(WIDTH):
        work.lanes[lane] = min(start + lane, len(source) - 1)
    transpose_lanes(source, work.lanes, work.x)


@helper
def transpose_lanes(source: Floats, lanes: Ints, tile: Tile) -> None:
    for j in range(source.shape[1]):
        for lane in range(WIDTH):
            tile[j, lane] = source[lanes[lane], j]


@helper
def write_lanes(tile: Tile, start: int, target: Floats) -> None:
    for lane in range(min(WIDTH, len(target) - start)):
        for j in range(target.shape[1]):
            target[start + lane, j] = tile[j, lane]


@inline
def clear(tile: Tile) -> None:
    for j in range(len(tile)):
        store(tile, j, repeat(0.0))


@inline
def set_scaled(target: Tile, factor: Pack, source: Tile) -> None:
    for j in range(len(target)):
        store(target, j, factor * load(source, j))


@inline
def add_scaled(target: Tile, factor: Pack, source: Tile) -> None:
    for j in range(len(target)):
        store(target, j, load(target, j) + factor * load(source, j))


@inline
def add_weighted(target: Tile, weight: Pack, source: Tile) -> None:
    """A client that sits a round out adds nothing, even where it would have diverged."""
    for j in range(len(target)):
        store(target, j, load(target, j) + weight * where(weight > 0.0, load(source, j), 0.0))


@inline
def dot(left: Tile, right: Tile, rows: int) -> Pack:
    total = repeat(0.0)
    for j in range(rows):
        total += load(left, j) * load(right, j)
    return total
