"""The base class of users' own strategies."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from clients import plugins
from clients.arrays import Floats
from clients.cohort import Client, checked
from clients.errors import DataError
from clients.requests import LocalUpdate, Reply
from strategies.base import FederatedStrategy, State
from strategies.rounds import Round


@dataclass(kw_only=True)
class Strategy(FederatedStrategy):
    """Give `local_update`, and if the server does more than add the mean message, `server_update`.

    Arrays are [lanes, dim], with a trial in each lane. Annotated attributes are scenario keys.
    """

    source: tuple[str, dict[str, Any]] = field(default=("", {}), repr=False)
    """The `file.py:Name` and keys from which a node makes its own copy."""

    def __init_subclass__(cls) -> None:
        dataclass(kw_only=True)(cls)

    def local_update(self, x: Floats, client: Client) -> Floats:
        """What a client sends, from the server's model x."""
        raise DataError(f"{type(self).__name__} needs a method local_update(self, x, client)")

    def server_update(
        self, x: Floats, message: Floats, state: dict[str, Floats], round: Round
    ) -> Floats:
        """The next model, from the clients' weighted mean message. `state` lasts between rounds."""
        return x + message

    def upload_bytes(self, dim: int, itemsize: int) -> float:
        """The size of one client's message."""
        return dim * itemsize

    def ask(self, state: State, round: Round) -> LocalUpdate:
        return LocalUpdate(
            state["x"], round.samples, round.base_step, round.factors, self, state.get("memory")
        )

    def update(self, state: State, reply: Reply, round: Round) -> State:
        state = dict(state)
        if self.remembers:
            state["memory"] = np.where(round.taking_part, reply["each_memory"], state["memory"])
        x = self.server_update(state["x"], reply["message"], state, round)
        return state | {
            "x": checked(x, reply["message"].shape, f"{type(self).__name__}.server_update")
        }

    def message_bytes(self, dim: int, itemsize: int) -> float:
        return dim * itemsize + self.upload_bytes(dim, itemsize)


def plugin_strategy(reference: str, options: dict[str, Any], H: int = 1) -> Strategy:
    ours: dict[str, Any] = {"H": H, "step": None, "schedule": "constant", "min_nodes": 1}
    return plugins.create(reference, Strategy, options, **ours, source=(reference, options))
