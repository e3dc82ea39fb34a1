"""Minibatch SGD, in the forms that differ from Batched FL."""

from dataclasses import dataclass, field, replace

import numpy as np

from clients.kernels.streams import count_picks
from clients.kernels.tiles import workspace
from clients.requests import MeanGradient, Samples
from clients.streams import stream_key
from strategies.base import State
from strategies.batched_fl import BatchedFL
from strategies.rounds import Round


@dataclass(kw_only=True)
class Minibatch(BatchedFL):
    """x ← x − η·(the mean gradient of M·sync_every samples), for T/sync_every rounds.

    Each client gives `sync_every` of them, H by default, which is Batched FL. With `pooled`, each
    sample comes from a client picked at random, as if all the data lay in one place.

        Minibatch(step=0.1, sync_every=1).start(grid, arrays, num_rounds=1000)
    """

    sync_every: int | None = field(default=None, metadata={"ge": 1})
    pooled: bool = False

    def ask(self, state: State, round: Round) -> MeanGradient:
        return MeanGradient(state["x"], _pool(round) if self.pooled else round.samples)

    @property
    def samples_per_round(self) -> int:
        return self.sync_every or self.H

    @property
    def draws_clients(self) -> bool:
        return self.pooled

    def minibatch_size(self, M: int) -> int | None:
        return None if self.pooled and M > 1 else self.samples_per_round


def _pool(round: Round) -> Samples:
    samples = round.samples
    M, taking_part = len(samples.weights), np.count_nonzero(samples.weights[:, 0])
    picks, counts = int(taking_part) * round.H, np.zeros((M, len(samples.trials)), np.int64)
    edges = np.ascontiguousarray(np.cumsum(samples.weights, axis=0).T)
    count_picks(
        stream_key(samples.stream, "pool"),
        samples.trials,
        round.index,
        picks,
        edges,
        counts,
        workspace(1),
    )
    # One client may get every pick, so each round sets that many sample indices aside.
    return replace(samples, first=round.index * picks, counts=counts, weights=counts / picks)
