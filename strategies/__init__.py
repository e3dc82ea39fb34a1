"""What the server does. Internal: only `fedbatch` is public."""

from strategies.base import FederatedStrategy
from strategies.batched_fl import BatchedFL
from strategies.fedavg import FedAvg
from strategies.minibatch import Minibatch

KINDS: dict[str, type[FederatedStrategy]] = {
    "batched_fl": BatchedFL,
    "fedavg": FedAvg,
    "minibatch": Minibatch,
}
"""By scenario name. A class's own dataclass fields are its scenario keys."""

ALIASES = {"batched_sgd": "batched_fl", "local_sgd": "fedavg", "sgd": "fedavg"}
