"""What federating is held against: each client alone, and all the rows in one place."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any, ClassVar

import numpy as np

from clients.protocol.replies import Description
from clients.protocol.requests import Train
from clients.protocol.rounds import Round
from clients.protocol.turns import Turns
from clients.solvers.client import Client
from clients.support.arrays import Arrays, Floats
from clients.support.keys import key
from strategies.algorithm import UPDATE, Algorithm
from strategies.federation.costs import TurnSize
from strategies.federation.server import Server
from strategies.samplers.base import ClientSampler


class Unconnected(Server):
    """Rounds in which nothing is sent."""

    def numbers_sent(self, request: Train, messages: Arrays) -> TurnSize:
        return TurnSize()


class Baseline(Algorithm):
    refuses: ClassVar[Mapping[str, str]] = dict.fromkeys(
        (
            "compress",
            "clip",
            "aggregate",
            "server_optimizer",
            "server_step",
            "server_clip",
            "personal",
            "privacy",
            "deadline",
            "wait_for",
            "buffer",
        ),
        "it has no server",
    )

    def serving(self, server: Any, described: Description) -> Any:
        return Unconnected(**{each.name: getattr(server, each.name) for each in fields(Server)})


class Alone(Baseline, deterministic=True):
    """Client i takes H steps vᵢ ← vᵢ − η·gᵢ(vᵢ) in every round, on a model of its own."""

    def init_client(self, x: Floats) -> Arrays:
        return {"own": x}

    def client_update(self, x: Floats, state: Arrays, client: Client) -> tuple[Arrays, Arrays]:
        client.start_from(state["own"])
        moved, changes = self.solve(client.x, state, client)
        return {UPDATE: np.zeros_like(x)}, changes | {"own": state["own"] - moved[UPDATE]}

    def server_update(self, aggregate: Arrays, state: Arrays, round: Round) -> Arrays:
        return {}

    def client_model(self, x: Floats, state: Arrays, client: Client) -> Floats:
        return state["own"]

    @property
    def trains_whole_model(self) -> bool:
        return False


class Constant(Alone, deterministic=True):
    """From weights of zero, only a network's last bias has a gradient. It learns the client's mean or base rates."""

    def init_client(self, x: Floats) -> Arrays:
        return {"own": np.zeros_like(x)}


RIDGES = (0.01, 0.3, 1.5, 6.0, 25.0, 100.0, 500.0, 1e5)
"""The weights of |w|²/2 beside the sum of the rows' losses, from hardly any to nearly a constant model."""


class OwnFit(Baseline, deterministic=True):
    """Each client fits a linear model to convergence as it is evaluated, so the model stays with it."""

    ridge: float = key(RIDGES[0], gt=0)

    def client_update(self, x: Floats, state: Arrays, client: Client) -> tuple[Arrays, Arrays]:
        return {UPDATE: np.zeros_like(x)}, {}

    def client_model(self, x: Floats, state: Arrays, client: Client) -> Floats:
        ridges = np.broadcast_to(self.ridge, (len(x), 1))[:, 0]
        return client.ridge_fit(np.array(RIDGES), np.searchsorted(RIDGES, ridges))


class FirstClient(ClientSampler, deterministic=True):
    def turns(self, round: Round) -> Turns:
        return Turns(np.zeros(1, np.int64), round.counts[:1], np.ones(1))


class Pooled(Baseline, deterministic=True):
    """One client takes H steps a round. Its problem gives it all the rows, and batches M times as large."""

    sampler = FirstClient()
    refuses: ClassVar[Mapping[str, str]] = {
        **Baseline.refuses,
        "row privacy": "it stands for rows that are shared as they are",
    }


BASELINES = {"alone": Alone, "pooled": Pooled}
PROBES = {"own_fit": OwnFit, "constant": Constant}
"""Further ways to train alone, which no scenario can name."""
