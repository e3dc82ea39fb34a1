"""FedAvg with momentum on the server."""

from dataclasses import dataclass, field

from clients.requests import Reply
from strategies.base import State
from strategies.fedavg import FedAvg
from strategies.rounds import Round


@dataclass(kw_only=True)
class FedAvgM(FedAvg):
    """With Δ = meanᵢ yᵢ − x: m ← server_momentum·m + Δ, and x ← x + server_step·m.

    From Hsu, Qi and Brown, "Measuring the Effects of Non-Identical Data Distribution for Federated
    Visual Classification".
    """

    server_step: float = field(default=1.0, metadata={"gt": 0})
    server_momentum: float = field(default=0.9, metadata={"ge": 0, "lt": 1})

    def update(self, state: State, reply: Reply, round: Round) -> State:
        m = self.server_momentum * state.get("m", 0) + reply["endpoint"] - state["x"]
        return {"x": state["x"] + self.server_step * m, "m": m}

    def minibatch_size(self, M: int) -> int | None:
        return None
