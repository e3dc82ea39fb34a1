"""The best-known algorithms as Flower strategies, each under its name."""

import inspect
from typing import Any, ClassVar, cast

from strategies.assembly import load
from strategies.flower.exported.strategy import FlowerStrategy


class _Named(FlowerStrategy):
    kind: ClassVar[str]

    def __init__(self, **keys: Any) -> None:
        super().__init__(self.kind, **keys)

    def __init_subclass__(cls, kind: str = "") -> None:
        if kind:  # so that help() lists its keys
            cls.kind = kind
            _, _, *common, more = inspect.signature(FlowerStrategy.__init__).parameters.values()
            own = [
                inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)
                for name, default in load(kind).key_values.items()
            ]
            cast(Any, cls).__signature__ = inspect.Signature([*common, *own, more])


class BatchedFL(_Named, kind="batched_fl"):
    """Batched FL, with the arguments of `FlowerStrategy`.

    >>> strategy = BatchedFL(step=0.1, H=20)
    """


class Minibatch(_Named, kind="minibatch"):
    """Minibatch SGD, with the arguments of `FlowerStrategy`.

    >>> strategy = Minibatch(step=0.1, H=20)
    """


class Accelerated(_Named, kind="accelerated"):
    """Batched FL with Nesterov's momentum, with the arguments of `FlowerStrategy`.

    >>> strategy = Accelerated(step=0.1, H=20, server_momentum=0.8)
    """


class FedAvg(_Named, kind="fedavg"):
    """FedAvg, with the arguments of `FlowerStrategy`.

    >>> strategy = FedAvg(step=0.1, H=20)
    """


class FedProx(_Named, kind="fedprox"):
    """FedProx, with the arguments of `FlowerStrategy`.

    >>> strategy = FedProx(step=0.1, H=20, prox=0.1)
    """


class FedAvgM(_Named, kind="fedavgm"):
    """FedAvg with momentum on the server, with the arguments of `FlowerStrategy`.

    >>> strategy = FedAvgM(step=0.1, H=20, server_momentum=0.8)
    """


class FedAdam(_Named, kind="fedadam"):
    """FedAvg with Adam on the server, with the arguments of `FlowerStrategy`.

    >>> strategy = FedAdam(step=0.1, H=20, server_step=0.01)
    """


class FedYogi(_Named, kind="fedyogi"):
    """FedAvg with Yogi on the server, with the arguments of `FlowerStrategy`.

    >>> strategy = FedYogi(step=0.1, H=20, server_step=0.01)
    """
