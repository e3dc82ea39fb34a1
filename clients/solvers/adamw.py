"""Local AdamW."""

import numpy as np

from clients.solvers.base import LocalSolver
from clients.solvers.client import Client
from clients.support.arrays import Arrays, Floats
from clients.support.keys import key

_EPSILON = 1e-8


class AdamW(LocalSolver, kind="adamw", deterministic=True):
    """H local steps y ← (1 − η·weight_decay)·y − η·m̂/(√v̂ + 10⁻⁸). The message is x − y.

    m̂ and v̂ are running means of g and g², corrected for their start at zero. They stay with the
    client from round to round. From Loshchilov and Hutter, "Decoupled Weight Decay Regularization".
    """

    client_beta1: float = key(0.9, ge=0, lt=1, tune=(0, 0.99), on_request=True)
    client_beta2: float = key(0.95, ge=0, lt=1, tune=(0.9, 0.9999), on_request=True)
    weight_decay: float = key(0.0, ge=0, tune=(1e-4, 1), on_request=True, minor=True)

    def init(self, x: Floats) -> Arrays:
        return {
            "m": np.zeros_like(x),
            "v": np.zeros_like(x),
            "t": np.zeros((len(x), 1)),
        }

    def suited_step(self, scale: float, on_gradients: bool) -> float:
        return 0.25  # a step is a distance, whatever the gradient's size

    def solve(self, x: Floats, state: Arrays, client: Client) -> tuple[Floats, Arrays]:
        y, m, v, t = x, state["m"], state["v"], state["t"]
        beta1, beta2 = self.client_beta1, self.client_beta2
        for step in client.steps:
            g, t = client.gradient(y), t + 1
            m, v = beta1 * m + (1 - beta1) * g, beta2 * v + (1 - beta2) * g * g
            spread = np.sqrt(v / (1 - beta2**t)) + _EPSILON
            y = (1 - step * self.weight_decay) * y - step / (1 - beta1**t) * m / spread
        return x - y, {"m": m, "v": v, "t": t}
