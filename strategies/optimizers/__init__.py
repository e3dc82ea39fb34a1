"""Server optimizers: how the server moves its model along the aggregate."""

from strategies.optimizers.adaptive import Adagrad, Adam, Yogi
from strategies.optimizers.base import ServerOptimizer
from strategies.optimizers.momentum import SGD, Momentum, Nesterov

__all__ = [
    "SERVER_OPTIMIZERS",
    "SGD",
    "Adagrad",
    "Adam",
    "Momentum",
    "Nesterov",
    "ServerOptimizer",
    "Yogi",
]

SERVER_OPTIMIZERS: dict[str, type[ServerOptimizer]] = {
    cls.__name__.lower(): cls for cls in (SGD, Momentum, Nesterov, Adam, Yogi, Adagrad)
}
