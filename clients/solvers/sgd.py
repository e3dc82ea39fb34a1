"""Local SGD. This is its one plain form, and the cohorts' kernels are held to it."""

from typing import Any

from clients.solvers.base import LocalSolver
from clients.solvers.client import Client
from clients.support.arrays import Arrays, Floats
from clients.support.keys import key
from clients.support.parts import is_zero


class LocalSGD(LocalSolver, kind="sgd", plain=True, linear=True, deterministic=True, fuses=True):
    """H local steps v ← momentum·v + g(y) + weight_decay·y and y ← y − η·v. The message is x − y.

    The velocity v starts from rest each round.
    """

    momentum: float = key(0.0, ge=0, lt=1, tune=(0, 0.99), on_request=True)
    weight_decay: float = key(0.0, ge=0, tune=(1e-5, 1), on_request=True, minor=True)

    def solve(self, x: Floats, state: Arrays, client: Client) -> Floats:
        if not is_zero(self.weight_decay):
            client.add_to_gradients(self.weight_decay * x, prox=self.weight_decay)
        if client.has_kernel and x is client.x:
            return client.descend(self.momentum)
        y: Any = x
        velocity: Any = 0.0
        for step in client.steps:
            velocity = self.momentum * velocity + client.gradient(y)
            y = y - step * velocity
        return x - y

    @property
    def is_neutral(self) -> bool:
        return is_zero(self.momentum) and is_zero(self.weight_decay)

    @property
    def flower_config(self) -> dict[str, float]:
        return {"momentum": self.momentum, "weight-decay": self.weight_decay}

    def minibatch_size(self, H: int, M: int) -> int | None:
        one_step = H == 1 and is_zero(self.weight_decay)
        return 1 if one_step or (M == 1 and self.is_neutral) else None
