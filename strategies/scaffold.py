"""SCAFFOLD, with the paper's option II."""

from dataclasses import dataclass

import numpy as np

from clients.arrays import Floats
from clients.requests import Descend, Reply
from strategies.base import FederatedStrategy, State
from strategies.rounds import Round


@dataclass(kw_only=True)
class Scaffold(FederatedStrategy):
    """Local steps along gᵢ(yᵢ) + c − cᵢ, where cᵢ tracks client i's gradient and c is their mean.

    Afterwards cᵢ ← cᵢ − c + (x − yᵢ)/Ση, and x ← meanᵢ yᵢ. The server keeps the cᵢ for the clients.
    From Karimireddy et al., "SCAFFOLD: Stochastic Controlled Averaging for Federated Learning".
    """

    remembers = True

    def ask(self, state: State, round: Round) -> Descend:
        return round.descend(state["x"], corrections=_corrections(state, round))

    def update(self, state: State, reply: Reply, round: Round) -> State:
        travelled = (state["x"] - reply["each_endpoint"]) / (
            round.base_step[:, None] * round.factors.sum()
        )
        variates = np.where(
            round.taking_part, travelled - _corrections(state, round), state["memory"]
        )
        return {"x": reply["endpoint"], "memory": variates}

    def message_bytes(self, dim: int, itemsize: int) -> float:
        return 4 * dim * itemsize  # a model and a variate, each way


def _corrections(state: State, round: Round) -> Floats:
    """c − cᵢ. The mean is over all clients, not just this round's."""
    return np.einsum("m,mld->ld", round.weights, state["memory"]) - state["memory"]
