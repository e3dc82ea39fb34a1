"""Batched FL's local solver."""

from clients.solvers.base import LocalSolver
from clients.solvers.client import Client
from clients.support.arrays import Arrays, Floats


class MeanGradient(LocalSolver, plain=True, linear=True, deterministic=True, fuses=True):
    """The mean of H gradients, all taken at the server's model."""

    sends_gradient = True

    def solve(self, x: Floats, state: Arrays, client: Client) -> Floats:
        return client.mean_gradient(x)

    def minibatch_size(self, H: int, M: int) -> int | None:
        return H
