"""Quadratic clients given as an .npz file."""

from pathlib import Path

import numpy as np

from clients.support.arrays import Floats
from clients.support.errors import DataError
from clients.support.files import read_arrays, require_moderate


def read_quadratics(path: Path) -> tuple[Floats, Floats]:
    A, b = read_arrays(path, "A", "b")
    if b.ndim != 2 or not b.size or A.shape != (*b.shape, b.shape[1]):
        raise DataError(f"{path} needs A [M, d, d] and b [M, d], not {A.shape} and {b.shape}")
    if not all(array.dtype.kind in "iuf" and np.isfinite(array).all() for array in (A, b)):
        raise DataError(f"{path}: A and b must hold finite real numbers")
    for name, array in (("A", A), ("b", b)):
        require_moderate(str(path), name, array)
    # ½xᵀAx depends on the symmetric part alone.
    return A.astype(np.float64) / 2 + A.transpose(0, 2, 1) / 2, b.astype(np.float64)
