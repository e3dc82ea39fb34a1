"""Names for the array types used throughout, and the check of an array from a user's code."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from clients.support.errors import DataError

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Arrays = dict[str, Floats]
"""A message or a state: named arrays, each with a row for every lane."""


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


def joined(message: Arrays) -> Floats:
    """Return a message's arrays as one vector a row."""
    arrays = list(message.values())
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays, axis=-1)


def split_like(vector: Floats, message: Arrays) -> Arrays:
    """Return joined vectors as named arrays again, as wide as those of `message`."""
    if len(message) == 1:
        return dict.fromkeys(message, vector)
    ends = np.cumsum([values.shape[-1] for values in message.values()])[:-1]
    return dict(zip(message, np.split(vector, ends, axis=-1), strict=True))


def read_only(array: Floats) -> Floats:
    """Return a view that cannot be changed in place, as `y = x; y -= step` would change x."""
    view = array.view()
    view.flags.writeable = False
    return view


def square_root(covariance: Floats) -> Floats:
    """Return S with SSᵀ equal to each covariance, which may be singular."""
    variances, basis = np.linalg.eigh(covariance)
    return basis * np.sqrt(np.maximum(variances, 0))[..., None, :]
