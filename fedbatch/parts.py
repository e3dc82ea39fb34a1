"""The built-in parts, for a `fedbatch.Algorithm` of your own."""

from clients.solvers import AdamW, LocalSGD, MeanGradient
from strategies.aggregators import Mean
from strategies.optimizers import SGD, Adagrad, Adam, Momentum, Nesterov, Yogi

__all__ = [
    "SGD",
    "Adagrad",
    "Adam",
    "AdamW",
    "LocalSGD",
    "Mean",
    "MeanGradient",
    "Momentum",
    "Nesterov",
    "Yogi",
]
