"""Minibatch SGD, in the forms that differ from Batched FL."""

from typing import Any

import numpy as np

from clients.protocol.rounds import Round
from clients.protocol.turns import Turns
from clients.solvers import MeanGradient
from clients.support.keys import key
from clients.support.sections import KeyFault
from clients.support.setting import Setting
from clients.support.streams import MAX_SAMPLE_INDEX
from strategies.algorithm import Algorithm
from strategies.samplers.base import count_picks


class Minibatch(Algorithm, plain=True):
    """x ← x − η·(the mean gradient of M·sync_every samples), for T/sync_every rounds.

    Each client gives `sync_every` of them, H by default, which is Batched FL. With `pooled`, each
    sample comes from a client picked at random, as if all the data lay in one place.
    """

    solver = MeanGradient()
    theorems = "minibatch"
    sync_every: int | None = key(None, ge=1, fixed="it sets the number of rounds")
    pooled: bool = False

    def samples_per_round(self, H: int, T: float) -> int:
        if (self.sync_every or 0) > T:
            raise KeyFault("sync_every", f"cannot exceed T ({T})")
        return self.sync_every or H

    def without_budget(self, keys: dict[str, Any]) -> dict[str, Any]:
        others = {
            name: value for name, value in keys.items() if name not in ("sync_every", "pooled")
        }
        return others | ({"pooled": True} if self.pooled else {"kind": "batched_fl"})

    def settle(self, setting: Setting) -> dict[str, Any]:
        H = self.sync_every or setting.H
        if H != setting.H and not setting.equal_work:
            raise KeyFault(
                "sync_every", "gives every client the same work, so it cannot go with `work`"
            )
        ideal = setting.equal_work and setting.fixed_attendance and not setting.faulty
        ideal = ideal and not setting.watches_clock
        if self.pooled and (
            self.all_uploads
            or self.row_privacy
            or not (ideal and self.aggregator.sums_suffice(True))
        ):
            raise KeyFault(
                "pooled",
                "stands for data in one place, where no client can lag, fail, compress or be private",
            )
        if self.pooled and setting.M * H * setting.K > MAX_SAMPLE_INDEX:
            raise KeyFault("pooled", f"the limit is {MAX_SAMPLE_INDEX:,} samples in one stream")
        return {}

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
