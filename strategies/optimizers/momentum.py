"""The server's linear optimizers."""

import numpy as np

from clients.protocol.rounds import Round
from clients.support.arrays import Arrays, Floats
from clients.support.keys import key
from clients.support.parts import NEGLIGIBLE, is_zero
from strategies.optimizers.base import ServerOptimizer


class SGD(ServerOptimizer, kind="sgd", plain=True, linear=True, deterministic=True):
    """x ← x − server_step·G"""

    server_step: float = key(
        1.0, gt=0, tune=(0.1, 100), on_request=True, minor=True, scales_step=True
    )

    def update(self, x: Floats, aggregate: Floats, state: Arrays, round: Round) -> Floats:
        return x - (aggregate if self.is_neutral else self.server_step * aggregate)

    @property
    def is_neutral(self) -> bool:
        return is_zero(self.server_step - 1)


class Momentum(ServerOptimizer, kind="momentum", plain=True, linear=True, deterministic=True):
    """m ← server_momentum·m + G, and x ← x − server_step·m"""

    server_step: float = key(1.0, gt=0, tune=(0.1, 1000), off=1, scales_step=True)
    server_momentum: float = key(0.9, ge=0, lt=1, tune=(0, 0.999), off=0)

    def init(self, x: Floats) -> Arrays:
        return {"m": np.zeros_like(x)}

    def update(
        self, x: Floats, aggregate: Floats, state: Arrays, round: Round
    ) -> tuple[Floats, Arrays]:
        m = self.server_momentum * state["m"] + aggregate
        return x - self.server_step * m, {"m": m}

    @property
    def is_neutral(self) -> bool:
        return is_zero(self.server_momentum) and is_zero(self.server_step - 1)

    def is_nearly_neutral(self, travel: float) -> bool:
        return max(self.server_momentum, abs(self.server_step - 1)) < NEGLIGIBLE


class Nesterov(Momentum, kind="nesterov", plain=True, linear=True, deterministic=True):
    """m ← server_momentum·m + G, and x ← x − server_step·(G + server_momentum·m), as in torch"""

    def update(
        self, x: Floats, aggregate: Floats, state: Arrays, round: Round
    ) -> tuple[Floats, Arrays]:
        m = self.server_momentum * state["m"] + aggregate
        return x - self.server_step * (aggregate + self.server_momentum * m), {"m": m}
