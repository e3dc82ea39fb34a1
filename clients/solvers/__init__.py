"""Local solvers: what a client computes from the server's model."""

from clients.solvers.adamw import AdamW
from clients.solvers.base import LocalSolver
from clients.solvers.gradient import MeanGradient
from clients.solvers.sgd import LocalSGD

__all__ = ["AdamW", "LocalSGD", "LocalSolver", "MeanGradient"]
