"""A round's noise, kept so that the strategies and candidates of a trial need not draw it again.

A draw is a function of its trial, client and sample alone, so no result depends on what is kept.
"""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from clients import kernels
from clients.support.arrays import Floats

MOST_VALUES = 2**23
"""The most numbers that a thread keeps."""
_NOTHING = np.empty((0,) * 5), np.empty((0,) * 4, np.uint64)


class _Keeping(threading.local):
    stream: str | None = None
    trials = samples = 0
    tables: tuple[Floats, Any] | None = None


_keeping = _Keeping()


@contextmanager
def keeping_noise(stream: str, trials: int, samples: int) -> Iterator[None]:
    """Keep each client's last `samples` draws of that many trials, for one cohort on this thread."""
    _keeping.stream, _keeping.trials, _keeping.samples = stream, trials, samples
    try:
        yield
    finally:
        _keeping.stream = _keeping.tables = None


def kept_noise(stream: str, clients: int, dim: int) -> tuple[Floats, Any]:
    """Return a `NoiseSource`'s tables, which are empty unless this thread keeps that stream's draws."""
    if stream != _keeping.stream:
        return _NOTHING
    if not _keeping.tables:
        width = kernels.packs.WIDTH
        slots = math.ceil(_keeping.trials / width), clients, _keeping.samples
        rows = math.prod(slots) * dim
        if rows * width > MOST_VALUES:
            return _NOTHING
        draws = kernels.tiles.aligned(rows).reshape(*slots, dim, width)
        _keeping.tables = draws, np.full((*slots, width), 2**64 - 1, np.uint64)
    return _keeping.tables
