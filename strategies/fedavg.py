"""FedAvg, or local SGD."""

from dataclasses import dataclass, field

from clients.requests import Descend, Reply
from strategies.base import FederatedStrategy, State
from strategies.rounds import Round


@dataclass(kw_only=True)
class FedAvg(FederatedStrategy):
    """From x, client i takes H steps yᵢ ← yᵢ − η·gᵢ(yᵢ). Then x ← meanᵢ yᵢ.

    One round is one-shot averaging, and one client is plain SGD. `momentum` is the clients' own,
    and starts from rest each round. From McMahan et al., "Communication-Efficient Learning of Deep
    Networks from Decentralized Data".

        FedAvg(step=0.02, H=20).start(grid, arrays, num_rounds=50)
    """

    momentum: float = field(default=0.0, metadata={"ge": 0, "lt": 1})

    def ask(self, state: State, round: Round) -> Descend:
        return round.descend(state["x"], momentum=self.momentum)

    def update(self, state: State, reply: Reply, round: Round) -> State:
        return {"x": reply["endpoint"]}

    def minibatch_size(self, M: int) -> int | None:
        return 1 if self.H == 1 or (M == 1 and not self.momentum) else None
