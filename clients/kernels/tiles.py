"""Tiles: [rows, WIDTH] arrays that hold a vector for each lane of a pack."""

import threading
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from clients.kernels.jit import helper, inline
from clients.kernels.packs import WIDTH, Pack, load, repeat, store
from clients.support.arrays import Floats, Ints
from clients.support.streams import SWAPS

Tile = Floats
_ROWS_AT_ONCE = 64


class Workspace(NamedTuple):
    """Scratch memory for one kernel call."""

    x: Tile
    y: Tile
    gradient: Tile
    velocity: Tile
    total: Tile
    iterates: Tile
    correction: Tile
    rows: Tile
    """Each lane's drawn row, if rows are dense."""
    noise: Tile
    reals: Tile
    """Two rows of reals for each row of a batch."""
    words: Any
    """Two rows of integers for each row of a batch."""
    keys: Tile
    """Each lane's prox and momentum."""
    swaps: Tile
    """What orders the rows of one epoch."""
    epoch: Ints
    """That epoch's client and number."""
    lanes: Ints
    """The request's lane in each column."""
    filled: Ints
    """The number of columns that hold a lane of their own. Work that goes lane by lane skips the rest."""


_recent = threading.local()


def workspace(dim: int, batch: int = 1) -> Workspace:
    """Return this thread's workspace. The last few are kept, since a round may last microseconds."""
    if not hasattr(_recent, "workspace"):
        _recent.workspace = lru_cache(maxsize=3)(_allocate)
    return _recent.workspace(dim, batch)


def _allocate(dim: int, batch: int) -> Workspace:
    x, y, gradient, velocity, total, iterates, correction, rows = (aligned(dim) for _ in range(8))
    reals, words = aligned(2 * batch), aligned(2 * batch).view(np.uint64)
    return Workspace(
        x,
        y,
        gradient,
        velocity,
        total,
        iterates,
        correction,
        rows,
        aligned(2 * dim + 3),
        reals,
        words,
        aligned(2),
        aligned(2 * SWAPS + 1),
        np.zeros(2, np.int64),
        np.zeros(WIDTH, np.int64),
        np.zeros(1, np.int64),
    )


def aligned(rows: int) -> Tile:
    """Return a tile that starts on a cache line. A vector that straddles two loads half as fast."""
    memory = np.zeros(rows * WIDTH + 8)
    skip = -memory.ctypes.data % 64 // 8
    return memory[skip : skip + rows * WIDTH].reshape(rows, WIDTH)


@inline
def lane_values(values: Any, lanes: Ints, spare: Any) -> Pack:
    """Return the pack of a tile's values, given one for each of the call's lanes."""
    for column in range(WIDTH):
        spare[0, column] = values[lanes[column]]
    return load(spare, 0)


@inline
def consecutive(start: int, end: int, lanes: Ints) -> int:
    """Fill a tile with the lanes from `start` on, and return how many there are.

    The last one stands in for those past the end.
    """
    for column in range(WIDTH):
        lanes[column] = min(start + column, end - 1)
    return min(WIDTH, end - start)


@helper
def transpose_lanes(source: Floats, lanes: Ints, tile: Tile) -> None:
    # Unsigned indices spare numba's check for negative ones. A few rows at a time stay in the cache.
    for first in range(0, source.shape[1], _ROWS_AT_ONCE):
        last = min(first + _ROWS_AT_ONCE, source.shape[1])
        for column in range(WIDTH):
            lane = np.uint64(lanes[column])
            for j in range(np.uint64(first), np.uint64(last)):
                tile[j, np.uint64(column)] = source[lane, j]


@helper
def add_to_lanes(tile: Tile, lanes: Ints, filled: int, target: Floats) -> None:
    for first in range(0, target.shape[1], _ROWS_AT_ONCE):
        last = min(first + _ROWS_AT_ONCE, target.shape[1])
        for column in range(filled):
            lane = np.uint64(lanes[column])
            for j in range(np.uint64(first), np.uint64(last)):
                target[lane, j] += tile[j, np.uint64(column)]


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
def add_difference(target: Tile, weight: Pack, left: Tile, right: Tile) -> None:
    for j in range(len(target)):
        store(target, j, load(target, j) + weight * (load(left, j) - load(right, j)))


@inline
def dot(left: Tile, right: Tile, rows: int) -> Pack:
    total = repeat(0.0)
    for j in range(rows):
        total += load(left, j) * load(right, j)
    return total
