"""Ditto."""

from typing import Any

from clients.personal.base import OWN, Personal, TakeTurns, require_last_iterate, steps_from
from clients.solvers.client import Client
from clients.support.arrays import Arrays, Floats
from clients.support.keys import key
from clients.support.setting import Setting


class Ditto(Personal, kind="ditto", deterministic=True):
    """Beside its turn, client i takes H steps vᵢ ← vᵢ − step·(gᵢ(vᵢ) + pull·(vᵢ − x)) on the same samples.

    x is the model as it was received, and `step` is by default the strategy's. From Li et al.,
    "Ditto: Fair and Robust Federated Learning Through Personalization".
    """

    pull: float = key(0.1, ge=0, tune=(1e-3, 100), unit="curvature")
    step: float | None = key(None, gt=0, tune=(2**-12, 2**5), unit="step")

    gives_own_models, further_passes = True, 1

    def init(self, x: Floats) -> Arrays:
        return {"own": x}

    def model(self, x: Floats, state: Arrays, client: Client) -> Floats:
        return state[OWN]

    def train(self, strategy: TakeTurns, state: Arrays, client: Client) -> tuple[Arrays, Arrays]:
        message, changes = strategy(state, client)
        return message, changes | {
            OWN: steps_from(state[OWN], client.again(), self.pull, self.step)
        }

    def settle(self, setting: Setting) -> dict[str, Any]:
        require_last_iterate(setting)
        return {}
