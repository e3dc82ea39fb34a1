"""Rows that Python hands over: a DataFrame, or a pair (X, y) of arrays."""

from typing import Any

import numpy as np

from clients.data.formats import from_arrays, without_columns
from clients.data.rows import ReadOptions, Rows
from clients.support.errors import DataError


def are_rows(value: Any) -> bool:
    is_pair = isinstance(value, tuple) and len(value) == 2
    if is_pair and len(getattr(value[0], "shape", ())) > 1:
        return not _is_frame(value[1]) or value[1].shape[1] == 1
    return _is_frame(value)


def _is_frame(value: Any) -> bool:
    return hasattr(value, "columns") and hasattr(value, "iloc")


def rows_from(value: Any, options: ReadOptions) -> Rows:
    """Return the rows as if they were read from Parquet, or from an .npz."""
    from clients.data import sheets, tables

    if isinstance(value, tuple):
        X, y = value[0], _as_array(value[1])
        if not _is_frame(X):
            return without_columns(from_arrays("the pair (X, y)", _as_array(X), y), options)
        if y.size != len(X):
            raise DataError(f"X has {len(X):,} rows, but y has the shape {y.shape}")
        value = X.copy(deep=False)
        value.insert(X.shape[1], "y", y.ravel(), allow_duplicates=True)  # by position, not by index
    return tables.rows_of(sheets.from_frame("the DataFrame", value), options)


def _as_array(value: Any) -> Any:
    """Return a NumPy array for a list, a Series, a tensor or a sparse matrix."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
    array = np.asarray(value.toarray() if hasattr(value, "toarray") else value)
    is_text = array.dtype == object and all(isinstance(item, str) for item in array.flat)
    return array.astype(str) if is_text else array
