"""`fedbatch.Strategy`, the short way to write a method, and its place among the parts."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from clients.protocol.rounds import Round
from clients.solvers import LocalSolver
from clients.solvers.client import Client
from clients.support.arrays import Arrays, Floats, checked
from clients.support.errors import DataError
from strategies.algorithm import UPDATE, Algorithm


@dataclass(kw_only=True)
class Strategy:
    """A method in one class, whose annotated attributes are its scenario keys.

    Give `local_update`, and `server_update` if the server does more than add the mean message.
    It is called for one client at a time, so an `Algorithm` of parts is faster.

    >>> import fedbatch
    >>> class Half(fedbatch.Strategy):
    ...     def local_update(self, x, client):
    ...         return -x / 2
    >>> results = fedbatch.run({"M": 2, "H": 1, "K": 2, "x0": 1, "strategies": [{"kind": Half, "step": 1}]})
    >>> float(results.models[0]["x"][0])
    0.25
    """

    H: int = 1

    remembers: ClassVar[bool] = False
    """Gives each client a vector, `client.memory`, which starts at zero and lasts between rounds."""

    def __init_subclass__(cls) -> None:
        dataclass(kw_only=True)(cls)

    def local_update(self, x: Floats, client: Client) -> Floats:
        """Return what a client sends, given the server's model x as [lanes, dim]."""
        raise DataError(f"{type(self).__name__} needs a method local_update(self, x, client)")

    def server_update(self, x: Floats, message: Floats, state: Arrays, round: Round) -> Floats:
        """Return the next model, given the clients' weighted mean message. `state` lasts between rounds."""
        return x + message

    def upload_bytes(self, dim: int, itemsize: int) -> float:
        """Return the size of one client's message."""
        return dim * itemsize


class _LocalUpdate(LocalSolver):
    """A `Strategy`'s messages point downhill, so they change sign on the way."""

    strategy: Any

    one_client_at_a_time = True

    def init(self, x: Floats) -> Arrays:
        return {"memory": np.zeros_like(x)} if self.strategy.remembers else {}

    def solve(self, x: Floats, state: Arrays, client: Any) -> tuple[Floats, Arrays]:
        client.memory = state["memory"].copy() if self.strategy.remembers else None
        name = type(self.strategy).__name__
        message = checked(self.strategy.local_update(x, client), x.shape, f"{name}.local_update")
        return -message, {
            "memory": client.memory + np.zeros_like(x)
        } if self.strategy.remembers else {}


class Adapted(Algorithm):
    """A `Strategy` as an algorithm."""

    solver: _LocalUpdate

    refuses: ClassVar[Mapping[str, str]] = dict.fromkeys(
        ("client_optimizer", "server_optimizer", "server_step"), "it has updates of its own"
    )

    @classmethod
    def of(cls, strategy: Strategy) -> "Adapted":
        return cls(solver=_LocalUpdate(strategy=strategy))

    @property
    def name(self) -> str:
        return type(self.solver.strategy).__name__

    def server_update(self, aggregate: Arrays, state: Arrays, round: Round) -> Arrays:
        x = self.solver.strategy.server_update(state["x"].copy(), -aggregate[UPDATE], state, round)
        return {"x": checked(x, aggregate[UPDATE].shape, f"{self.name}.server_update")}

    def upload_bytes(self, length: int, itemsize: int) -> float:
        own = self.solver.strategy.upload_bytes(length, itemsize)
        return self._after_uploads(length, itemsize, own)
