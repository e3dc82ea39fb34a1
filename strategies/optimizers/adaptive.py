"""The server optimizers of Reddi et al., "Adaptive Federated Optimization", as Flower has them."""

from typing import Any

import numpy as np

from clients.protocol.rounds import Round
from clients.support.arrays import Arrays, Floats
from clients.support.keys import key
from strategies.optimizers.base import ServerOptimizer


class Adagrad(ServerOptimizer, kind="adagrad", deterministic=True):
    """m ← beta1·m + (1 − beta1)·G, v ← v + G², and x ← x − server_step·m/(√v + tau)"""

    server_step: float = key(0.1, gt=0, tune=(1e-3, 10))
    beta1: float = key(0.0, ge=0, lt=1, tune=(0, 0.99))
    tau: float = key(1e-3, gt=0, tune=(1e-5, 1))

    def init(self, x: Floats) -> Arrays:
        return {"m": np.zeros_like(x), "v": np.zeros_like(x), "updates": np.zeros((len(x), 1))}

    def update(
        self, x: Floats, aggregate: Floats, state: Arrays, round: Round
    ) -> tuple[Floats, Arrays]:
        m = self.beta1 * state["m"] + (1 - self.beta1) * aggregate
        v, updates = self.second_moment(state["v"], aggregate**2), state["updates"] + 1
        step = self.server_step * self.bias_correction(updates)
        return x - step * m / (np.sqrt(v) + self.tau), {"m": m, "v": v, "updates": updates}

    def second_moment(self, v: Floats, square: Floats) -> Floats:
        return v + square

    def bias_correction(self, updates: Floats) -> Any:
        return 1.0


class Yogi(Adagrad, kind="yogi", deterministic=True):
    """As `Adagrad`, with v ← v − (1 − beta2)·G²·sign(v − G²)."""

    server_step = 0.01
    beta1 = 0.9
    beta2: float = key(0.99, ge=0, lt=1, tune=(0.9, 0.9999), on_request=True)

    def second_moment(self, v: Floats, square: Floats) -> Floats:
        return v - (1 - self.beta2) * square * np.sign(v - square)


class Adam(Yogi, kind="adam", deterministic=True):
    """As `Adagrad`, with v ← beta2·v + (1 − beta2)·G².

    The paper corrects no bias. This does as Flower does, which counts the first round as the second.
    """

    server_step = 0.1

    def second_moment(self, v: Floats, square: Floats) -> Floats:
        return self.beta2 * v + (1 - self.beta2) * square

    def bias_correction(self, updates: Floats) -> Any:
        return np.sqrt(1 - self.beta2 ** (updates + 1)) / (1 - self.beta1 ** (updates + 1))
