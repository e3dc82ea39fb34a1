"""FedAvg with Adam on the server."""

from dataclasses import dataclass, field

import numpy as np

from clients.requests import Reply
from strategies.base import State
from strategies.fedavg import FedAvg
from strategies.rounds import Round


@dataclass(kw_only=True)
class FedAdam(FedAvg):
    """With Δ = meanᵢ yᵢ − x, and m and v running means of Δ and Δ²: x ← x + server_step·m/(√v + tau).

    From Reddi et al., "Adaptive Federated Optimization". The bias correction is not the paper's,
    which has none, but Flower's, which counts the first round as the second.
    """

    server_step: float = field(default=0.1, metadata={"gt": 0})
    beta1: float = field(default=0.9, metadata={"ge": 0, "lt": 1})
    beta2: float = field(default=0.99, metadata={"ge": 0, "lt": 1})
    tau: float = field(default=1e-3, metadata={"gt": 0})

    def update(self, state: State, reply: Reply, round: Round) -> State:
        change, t = reply["endpoint"] - state["x"], round.index + 2
        m = self.beta1 * state.get("m", 0) + (1 - self.beta1) * change
        v = self.beta2 * state.get("v", 0) + (1 - self.beta2) * change**2
        step = self.server_step * np.sqrt(1 - self.beta2**t) / (1 - self.beta1**t)
        return {"x": state["x"] + step * m / (np.sqrt(v) + self.tau), "m": m, "v": v}

    def minibatch_size(self, M: int) -> int | None:
        return None
