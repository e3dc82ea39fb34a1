"""What the server does. Internal: only `fedbatch` is public."""

import pkgutil
from importlib import import_module
from typing import Any

from strategies.base import FederatedStrategy
from strategies.batched_fl import BatchedFL
from strategies.fedavg import FedAvg
from strategies.minibatch import Minibatch
from strategies.plugin import plugin_strategy

__all__ = [
    "ALIASES",
    "KINDS",
    "BatchedFL",
    "FedAvg",
    "FederatedStrategy",
    "Minibatch",
    "make_strategy",
]

KINDS: dict[str, type[FederatedStrategy]] = {
    module.name: cls
    for module in pkgutil.iter_modules(__path__)
    for name, cls in vars(import_module(f"{__name__}.{module.name}")).items()
    if name.lower() == module.name.replace("_", "")
    and isinstance(cls, type)
    and issubclass(cls, FederatedStrategy)
}
"""Each strategy that is named like its file. Its own dataclass fields are its scenario keys."""

ALIASES = {"batched_sgd": "batched_fl", "local_sgd": "fedavg", "sgd": "fedavg"}


def make_strategy(kind: str, H: int, options: dict[str, Any]) -> FederatedStrategy:
    """`kind` is one of ours, or a plugin's `file.py:Name`."""
    return KINDS[kind](H=H, **options) if kind in KINDS else plugin_strategy(kind, options, H)
