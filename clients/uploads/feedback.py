"""What all compressors share: the two kinds of error feedback."""

from typing import Any, Literal, Self

import numpy as np

from clients.solvers.client import Client
from clients.support.arrays import Arrays, Floats
from clients.support.errors import DataError
from clients.support.keys import internal
from clients.uploads.base import Upload


class Compressor(Upload):
    """An upload Q that loses part of the message, and may make up for it later.

    With `ef`, a client sends Q(u + e) and keeps the rest as e. From Seide et al., "1-Bit Stochastic
    Gradient Descent". With `ef21`, it sends Q(u − s), both ends add that to s, and the server uses
    every client's s. From Richtárik, Sokolov and Fatkhullin, "EF21".
    """

    feedback: Literal["none", "ef", "ef21"] = "none"
    must_contract: bool = internal(False)
    """Whether the algorithm feeds the error back itself, which needs a contraction too."""

    def compress(self, message: Floats, client: Client) -> Floats:
        """Return Q of each lane's message."""
        raise DataError(f"{self.name} needs a method compress(self, message, client)")

    def variance(self, dim: int) -> float:
        """Return ω for an unbiased Q with E‖Q(u) − u‖² ≤ ω‖u‖², and 0 for one that contracts."""
        return 0.0

    @property
    def outlasts_round(self) -> bool:
        return self.feedback == "ef21"

    @property
    def has_feedback(self) -> bool:
        return self.feedback != "none"

    def inside_feedback(self) -> Self:
        return self.with_fields(feedback="none", must_contract=True)

    def init(self, x: Floats) -> Arrays:
        return {} if self.feedback == "none" else {"feedback": np.zeros_like(x)}

    def apply(self, message: Floats, state: Arrays, client: Client) -> Any:
        if self.feedback == "none":
            return (self._contract if self.must_contract else self.compress)(message, client)
        if self.feedback == "ef21":
            estimate = state["feedback"] + self._contract(message - state["feedback"], client)
            return estimate, {"feedback": estimate}
        # What is owed is a change of the model, whatever the schedule does.
        scale = client.message_scale
        owed = message + state["feedback"] / scale
        sent = self._contract(owed, client)
        return sent, {"feedback": (owed - sent) * scale}

    def _contract(self, message: Floats, client: Client) -> Floats:
        """Return Q of the message over 1 + ω, which is the contraction that feedback needs."""
        sent, variance = self.compress(message, client), self.variance(message.shape[1])
        return sent / (1 + variance) if variance else sent
