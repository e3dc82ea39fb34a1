"""How the clients of a synthetic family depart from their mean."""

import numpy as np

from clients.support import streams
from clients.support.arrays import Floats


def client_deviations(stream: str, purpose: str, M: int, size: int, aligned: bool) -> Floats:
    """Return Gaussian draws as [M, size], with mean zero over clients.

    Aligned clients are one draw and its negative, with one client at zero if M is odd. Their
    differences do not average out as M grows.
    """
    key = streams.stream_key(stream, purpose)
    if aligned:
        return np.outer(np.sign((M - 1) / 2 - np.arange(M)), streams.normals(key, 0, 0, 0, size))
    chunks = np.array_split(np.arange(M), min(M, 1 + M * size // 2**16))
    draws = np.concatenate([streams.normals(key, 0, chunk, 0, size) for chunk in chunks])
    return draws - draws.mean(axis=0)


def client_shifts(stream: str, M: int, dim: int, aligned: bool) -> Floats:
    """Return vectors with mean zero and mean squared length 1. A lone client has none."""
    shifts = client_deviations(stream, "shift", M, dim, aligned)
    return shifts / (np.sqrt(np.mean(np.sum(shifts**2, axis=1))) or 1)
