"""Minibatch SGD, in the forms that differ from Batched FL."""

import numpy as np

from clients.protocol.rounds import Round
from clients.protocol.turns import Turns
from clients.solvers import MeanGradient
from clients.support.parts import key
from strategies.algorithm import Algorithm
from strategies.samplers.base import count_picks


class Minibatch(Algorithm, plain=True):
    """x ← x − η·(the mean gradient of M·sync_every samples), for T/sync_every rounds.

    Each client gives `sync_every` of them, H by default, which is Batched FL. With `pooled`, each
    sample comes from a client picked at random, as if all the data lay in one place.
    """

    solver = MeanGradient()
    sync_every: int | None = key(None, ge=1, fixed="it sets the number of rounds")
    pooled: bool = False

    def samples_per_round(self, H: int) -> int:
        return self.sync_every or H

    def allot(self, turns: Turns, round: Round, stride: int) -> tuple[Turns, int]:
        if not self.pooled:
            return turns, stride
        weights = np.zeros((len(round.weights), 1 if turns.lanes is None else len(round.trials)))
        weights[turns.clients, 0 if turns.lanes is None else turns.lanes] = turns.weights
        picks = round.participants * round.H  # one client may get them all
        counts = count_picks(round, "pool", weights, picks)
        return Turns.from_weights(counts / picks, counts), picks

    def declares(self, trait: str) -> bool:
        return super().declares(trait) or (type(self).allot is Minibatch.allot and not self.pooled)

    def minibatch_size(self, H: int, M: int) -> int | None:
        return None if self.pooled and M > 1 else super().minibatch_size(H, M)
