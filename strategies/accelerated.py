"""Accelerated minibatch SGD."""

from clients.solvers import MeanGradient
from strategies.algorithm import Algorithm
from strategies.optimizers import Nesterov


class Accelerated(Algorithm):
    """Batched FL with Nesterov's momentum on the server. It costs the clients nothing more.

    From Cotter et al., "Better Mini-Batch Algorithms via Accelerated Gradient Methods", with a
    constant momentum.
    """

    solver = MeanGradient()
    server = Nesterov()
