"""Batched FL: one refined update a round."""

from dataclasses import dataclass

from clients.requests import MeanGradient, Reply
from strategies.base import FederatedStrategy, State
from strategies.rounds import Round


@dataclass(kw_only=True)
class BatchedFL(FederatedStrategy):
    """Client i averages H gradients, all at x, into ḡᵢ. Then x ← x − α·meanᵢ ḡᵢ.

    No client leaves x, so none can drift. With one client this is Batched SGD.
    From "High-Probability Convergence of SGD via Batched Updates".

        BatchedFL(step=0.5, H=20).start(grid, arrays, num_rounds=50)
    """

    def ask(self, state: State, round: Round) -> MeanGradient:
        return MeanGradient(state["x"], round.samples)

    def update(self, state: State, reply: Reply, round: Round) -> State:
        return {"x": state["x"] - round.step * reply["gradient"]}

    def minibatch_size(self, M: int) -> int | None:
        return self.H
