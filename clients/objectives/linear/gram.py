"""The weighted products of a table's columns, of which Hessians are made."""

import math

import numpy as np
from scipy import sparse

from clients.support.arrays import Floats

_DENSE_FROM = 0.2
"""The share of non-zeros from which BLAS is quicker, though it multiplies the zeros too."""
_VALUES_AT_ONCE = 2**19


def gram(X: sparse.csr_array, row_weights: Floats) -> Floats:
    """Return XᵀDX, where D has the rows' weights on its diagonal."""
    if X.nnz < _DENSE_FROM * math.prod(X.shape):
        return (X.T @ X.multiply(row_weights[:, None])).toarray()
    total, step = np.zeros((X.shape[1], X.shape[1])), _VALUES_AT_ONCE // X.shape[1] + 1
    for start in range(0, X.shape[0], step):
        rows = X[start : start + step].toarray()
        total += rows.T @ (rows * row_weights[start : start + step, None])
    return total
