"""Names for the array types used throughout, and the check of an array from a user's code."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from clients.support.errors import DataError

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Arrays = dict[str, Floats]
"""Messages and state are named arrays, each with a row for every lane."""


def checked(value: Any, shape: tuple[int, ...], what: str) -> Floats:
    """Return what a user's function returned as float64, if it has the shape that it should."""
    if value is None or isinstance(value, tuple | dict):
        raise DataError(
            f"{what} returned {type(value).__name__}, not an array of the shape {shape}"
        )
    if np.shape(value) != shape:
        raise DataError(
            f"{what} returned the shape {np.shape(value)}, not {shape}. The first axis is the lanes."
        )
    if np.iscomplexobj(value):
        raise DataError(f"{what} returned complex numbers")
    return np.asarray(value, dtype=np.float64)


def rows_of(arrays: Arrays, rows: Any) -> Arrays:
    """Return the same rows of each array."""
    return {name: values[rows] for name, values in arrays.items()}


def read_only(array: Floats) -> Floats:
    """Return a view that cannot be changed in place, as `y = x; y -= step` would change x."""
    view = array.view()
    view.flags.writeable = False
    return view


def square_root(covariance: Floats) -> Floats:
    """Return S with SSᵀ equal to each covariance, which may be singular."""
    variances, basis = np.linalg.eigh(covariance)
    return basis * np.sqrt(np.maximum(variances, 0))[..., None, :]
