"""Compressors that send some of the coordinates."""

import math

import numpy as np
from numpy.typing import NDArray

from clients.solvers.client import Client
from clients.support.arrays import Floats
from clients.support.keys import key
from clients.support.sections import KeyFault
from clients.uploads.feedback import Compressor

_INDEX_BYTES = 4


class _Sparse(Compressor):
    k: int | None = key(None, ge=1)
    share: float | None = key(None, gt=0, le=1, tune=(0.01, 1), on_request=True, by_lane=False)

    def __post_init__(self) -> None:
        if self.k and self.share:
            raise KeyFault(f"{self.key_prefix}share", "give k or share, and not both")

    def kept(self, dim: int) -> int:
        """Return how many coordinates are sent, by default a tenth."""
        return min(self.k or math.ceil(round((self.share or 0.1) * dim, 9)), dim)


class TopK(_Sparse, kind="top_k", deterministic=True):
    """The k coordinates of largest magnitude. It is biased, and without feedback it can diverge."""

    def compress(self, message: Floats, client: Client) -> Floats:
        return message * _largest(np.abs(message), self.kept(message.shape[1]))

    def upload_bytes(self, dim: int, itemsize: int) -> float:
        return min(self.kept(dim) * (itemsize + _INDEX_BYTES), dim * itemsize)


class RandK(_Sparse, kind="rand_k"):
    """A random k coordinates, times dim/k. It is unbiased, and the seed gives the indices."""

    def compress(self, message: Floats, client: Client) -> Floats:
        dim, k = message.shape[1], self.kept(message.shape[1])
        return message * _largest(client.random(dim), k) * (dim / k)

    def variance(self, dim: int) -> float:
        return dim / self.kept(dim) - 1

    def upload_bytes(self, dim: int, itemsize: int) -> float:
        return self.kept(dim) * itemsize


def _largest(values: Floats, k: int) -> NDArray[np.bool_]:
    """Return which are each row's k largest. Ties go to the lowest index."""
    least = np.partition(values, -k, axis=1)[:, -k, None]
    chosen = values >= least
    if len(tied := np.flatnonzero(np.count_nonzero(chosen, axis=1) > k)):
        above, equal = values[tied] > least[tied], values[tied] == least[tied]
        chosen[tied] = above | (
            equal & (equal.cumsum(axis=1) <= k - above.sum(axis=1, keepdims=True))
        )
    return chosen
