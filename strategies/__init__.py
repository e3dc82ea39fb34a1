"""What the server does. Internal: only `fedbatch` is public."""

from typing import Any

from strategies.base import FederatedStrategy
from strategies.batched_fl import BatchedFL
from strategies.fedadam import FedAdam
from strategies.fedavg import FedAvg
from strategies.fedavgm import FedAvgM
from strategies.fedprox import FedProx
from strategies.minibatch import Minibatch
from strategies.plugin import plugin_strategy
from strategies.scaffold import Scaffold

KINDS: dict[str, type[FederatedStrategy]] = {
    "batched_fl": BatchedFL,
    "fedavg": FedAvg,
    "minibatch": Minibatch,
    "fedprox": FedProx,
    "scaffold": Scaffold,
    "fedavgm": FedAvgM,
    "fedadam": FedAdam,
}
"""By scenario name. A class's own dataclass fields are its scenario keys."""

ALIASES = {"batched_sgd": "batched_fl", "local_sgd": "fedavg", "sgd": "fedavg"}


def make_strategy(kind: str, H: int, options: dict[str, Any]) -> FederatedStrategy:
    """`kind` is one of ours, or a plugin's `file.py:Name`."""
    return KINDS[kind](H=H, **options) if kind in KINDS else plugin_strategy(kind, options, H)
