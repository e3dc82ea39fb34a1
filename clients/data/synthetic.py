"""Synthetic(α, β), of Li et al., "Federated Optimization in Heterogeneous Networks" (FedProx)."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from clients.data.rows import Rows
from clients.support import streams
from clients.support.arrays import Floats, Ints
from clients.support.errors import DataError

SYNTHETIC = "synthetic"
FEATURES, CLASSES = 60, 10
MOST_ROWS = 2_000_000
_DEVIATIONS = np.arange(1, FEATURES + 1) ** -0.6


class ClientLaw(NamedTuple):
    """The mean of a client's rows, and the linear model whose highest score labels them."""

    mean: Floats
    weights: Floats
    intercepts: Floats


def client_sizes(M: int, stream: str) -> Ints:
    """Return each client's number of rows: 50 more than a log-normal draw, as in the paper's code."""
    draws = streams.normals(streams.stream_key(stream, "synthetic sizes"), 0, np.arange(M), 0, 1)
    return 50 + np.exp(4 + 2 * draws[:, 0]).astype(np.int64)


def client_law(client: int, alpha: float, beta: float, stream: str) -> ClientLaw:
    key = streams.stream_key(stream, "synthetic laws")
    u, B = (alpha, beta) * streams.normals(key, 0, client, 0, 2)
    model = u + streams.normals(key, 1, client, np.arange(FEATURES + 1), CLASSES)
    return ClientLaw(B + streams.normals(key, 2, client, 0, FEATURES), model[:-1], model[-1])


@lru_cache(maxsize=2)
def synthetic_rows(M: int, alpha: float, beta: float, stream: str) -> Rows:
    """Return the rows of all clients. A client's own do not depend on M."""
    sizes = client_sizes(M, stream)
    if (total := sizes.sum()) > MOST_ROWS:
        raise DataError(
            f"gives {SYNTHETIC} {total:,} rows; the limit is {MOST_ROWS:,}. Use fewer clients.", "M"
        )
    key, owners = streams.stream_key(stream, "synthetic rows"), np.repeat(np.arange(M), sizes)
    X, y = np.empty((total, FEATURES)), np.empty(total)
    for client, (size, end) in enumerate(zip(sizes, np.cumsum(sizes), strict=True)):
        law, own = client_law(client, alpha, beta, stream), slice(end - size, end)
        X[own] = law.mean + _DEVIATIONS * streams.normals(key, 0, client, np.arange(size), FEATURES)
        y[own] = (X[own] @ law.weights + law.intercepts).argmax(axis=1)
    return Rows(SYNTHETIC, X, y, clients=np.arange(M).astype(str).astype(object)[owners])
