"""FedNova."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from clients.protocol.rounds import Round
from clients.solvers import LocalSGD
from clients.solvers.client import Client
from clients.support.arrays import Arrays, Floats
from clients.support.keys import key
from clients.support.parts import is_zero
from strategies.algorithm import UPDATE, Algorithm


class FedNova(Algorithm, linear=True, deterministic=True):
    """FedAvg that unequal work does not bias: G = (meanᵢ aᵢ)·meanᵢ(uᵢ/aᵢ), with uᵢ = x − yᵢ.

    aᵢ is how many first steps client i would move on a constant gradient, which is its number of
    steps under plain SGD. From Wang et al., "Tackling the Objective Inconsistency Problem in
    Heterogeneous Federated Optimization".
    """

    solver: LocalSGD = LocalSGD()
    prox: float = key(0.0, ge=0, tune=(1e-3, 100), unit="curvature", on_request=True, minor=True)

    refuses: ClassVar[Mapping[str, str]] = {
        "client_optimizer": "it divides by the reach of SGD's steps",
        "privacy": "each client's amount of work would leak",
    }

    @property
    def pulls_by_steps(self) -> bool:
        return False

    def client_update(self, x: Floats, state: Arrays, client: Client) -> tuple[Arrays, Arrays]:
        client.add_to_gradients(prox=self.prox)
        message, _ = self.solve(x, state, client)
        return self.upload({UPDATE: message[UPDATE] / self._work(client.steps)}, state, client)

    def server_update(self, aggregate: Arrays, state: Arrays, round: Round) -> Arrays:
        # The mean aᵢ of those present would rise with a busy client, and bring its pull back.
        turns = round.everyone if round.stand_ins is None else round.stand_ins
        lanes, work = len(round.trials), np.zeros((len(round.trials), 1))
        for H in np.unique(turns.counts).tolist():
            share = turns.totals(turns.weights * (turns.counts == H), lanes)
            work += share * self._work(round.steps.sizes(H))
        mean = work / turns.totals(turns.weights, lanes)
        return super().server_update({UPDATE: mean * aggregate[UPDATE]}, state, round)

    def upload_bytes(self, length: int, itemsize: int) -> float:
        return super().upload_bytes(length, itemsize) + itemsize  # aᵢ is sent too

    def _work(self, steps: Floats) -> Floats:
        if is_zero(self.solver.momentum) and is_zero(self.prox):
            return steps.cumsum(axis=0)[-1] / steps[0]  # `sum` would order its terms by the lanes
        moved: Any = np.zeros_like(steps[0])
        velocity: Any = 0.0
        for step in steps:
            velocity = self.solver.momentum * velocity + 1 - self.prox * moved
            moved = moved + step * velocity
        return moved / steps[0]
