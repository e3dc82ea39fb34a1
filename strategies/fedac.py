"""FedAc-I: accelerated local SGD."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from clients.protocol.rounds import Round
from clients.solvers import LocalSolver
from clients.solvers.client import Client
from clients.support.arrays import Arrays, Floats
from clients.support.keys import key
from clients.support.sections import KeyFault
from clients.support.setting import Setting
from strategies.algorithm import Algorithm


class AcceleratedSteps(LocalSolver, linear=True, deterministic=True):
    """With γ = max(η, √(η/(μH))) and a = γμ, a step takes the gradient g at p = (y + a·z)/(1 + a).

    Then y ← p − η·g and z ← (1 − a)·z + a·p − γ·g. It sends the changes of both.
    """

    mu: float | None = key(None, gt=0, tune=(1e-4, 1), unit="curvature", on_request=True)

    sends = ("x", "z")

    def solve(self, x: Floats, state: Arrays, client: Client) -> Arrays:
        mu: Any = self.mu
        y, z = x, client.shared["z"]
        for step in client.steps:
            gamma = np.maximum(step, np.sqrt(step / (mu * client.H)))
            a = np.where(step * mu <= 1, gamma * mu, np.nan)  # beyond that it is not defined
            p = (y + a * z) / (1 + a)
            g = client.gradient(p)
            y, z = p - step * g, (1 - a) * z + a * p - gamma * g
        return {"x": x - y, "z": client.shared["z"] - z}

    def settle(self, setting: Setting) -> dict[str, Any]:
        if not (mu := self.mu or setting.mu):
            raise KeyFault(
                "mu", "is required, since the objective is not known to be strongly convex"
            )
        if setting.step and setting.step * mu > 1:
            raise KeyFault("step", f"cannot exceed 1/mu = {1 / mu:g} in fedac")
        return {"mu": mu}


class FedAc(Algorithm, linear=True, deterministic=True):
    """Clients take `AcceleratedSteps` from (x, z), and the server averages both.

    From Yuan and Ma, "Federated Accelerated Stochastic Gradient Descent".
    """

    solver = AcceleratedSteps()
    refuses: ClassVar[Mapping[str, str]] = dict.fromkeys(
        ("client_optimizer", "server_optimizer", "server_step"),
        "it is an optimizer of its own, at both ends",
    ) | {"buffer": "its two sequences must begin each turn from the server's present ones"}

    def init(self, x: Floats) -> Arrays:
        return {"z": x}

    def broadcast(self, state: Arrays, round: Round) -> Arrays:
        return {"z": state["z"]}

    def server_update(self, aggregate: Arrays, state: Arrays, round: Round) -> Arrays:
        return {name: state[name] - aggregate[name] for name in ("x", "z")}
