"""FedProx."""

from dataclasses import dataclass, field

from clients.requests import Descend
from strategies.base import State
from strategies.fedavg import FedAvg
from strategies.rounds import Round


@dataclass(kw_only=True)
class FedProx(FedAvg):
    """FedAvg with a pull back to the server's model: yᵢ ← yᵢ − η·(gᵢ(yᵢ) + prox·(yᵢ − x)).

    From Li et al., "Federated Optimization in Heterogeneous Networks".
    """

    prox: float = field(default=0.1, metadata={"ge": 0})

    def ask(self, state: State, round: Round) -> Descend:
        return round.descend(state["x"], momentum=self.momentum, prox=self.prox)

    def minibatch_size(self, M: int) -> int | None:
        return 1 if self.H == 1 else None
