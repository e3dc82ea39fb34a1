"""FedDyn."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from clients.protocol.rounds import Round
from clients.solvers.client import Client
from clients.support.arrays import Arrays, Floats
from clients.support.keys import key
from strategies.algorithm import UPDATE, Algorithm


class FedDyn(Algorithm, linear=True, deterministic=True):
    """Local steps along gᵢ(yᵢ) − λᵢ + alpha·(yᵢ − x), and then λᵢ ← λᵢ + alpha·(x − yᵢ).

    The server sets x ← meanᵢ yᵢ − Σ wᵢλᵢ/alpha, with the sum over all clients. From Acar et al.,
    "Federated Learning Based on Dynamic Regularization".
    """

    alpha: float = key(0.01, gt=0, tune=(1e-3, 10), unit="curvature")

    totals = ("dual",)
    refuses: ClassVar[Mapping[str, str]] = dict.fromkeys(
        ("server_optimizer", "server_step"), "its server has a rule of its own"
    )

    def init_client(self, x: Floats) -> Arrays:
        return {"dual": np.zeros_like(x)}

    def client_update(self, x: Floats, state: Arrays, client: Client) -> tuple[Arrays, Arrays]:
        client.add_to_gradients(-state["dual"], prox=self.alpha)
        return super().client_update(x, state, client)

    def remember(self, message: Arrays, state: Arrays, client: Client) -> Arrays:
        return {"dual": state["dual"] + self.alpha * message[UPDATE]}

    def server_update(self, aggregate: Arrays, state: Arrays, round: Round) -> Arrays:
        return {"x": state["x"] - aggregate[UPDATE] - round.totals["dual"] / self.alpha}
