"""Server optimizers: how the server moves its model along the aggregate."""

from strategies.optimizers.adaptive import Adagrad, Adam, Yogi
from strategies.optimizers.base import ServerOptimizer
from strategies.optimizers.momentum import SGD, Momentum, Nesterov

__all__ = ["SGD", "Adagrad", "Adam", "Momentum", "Nesterov", "ServerOptimizer", "Yogi"]
