"""Modelled time. It follows from the scenario alone, so every runtime has the same."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from clients.protocol.turns import Turns
from clients.support.arrays import Floats, Ints

AN_INSTANT = 1 + 1e-10
"""The factor within which two times are the same, since sums of seconds are rounded."""


@dataclass(frozen=True)
class Clock:
    """A turn takes `talking` seconds, and its client's `a_sample` for each sample."""

    round_seconds: float
    byte_seconds: float
    gradient_seconds: Floats
    """Each client's time for one gradient."""
    is_watched: bool = False
    """Whether time decides anything. A turn's length must then be known before it is taken."""
    passes: float = 1.0
    """The gradients that a turn takes on each sample."""
    link_bytes: float = 0.0
    """The bytes of a turn, both ways."""
    end: float = math.inf
    """The time after which no update counts."""

    @property
    def talking(self) -> float:
        return self.round_seconds + self.link_bytes * self.byte_seconds

    def a_sample(self, clients: Any = slice(None)) -> Floats:
        return self.passes * self.gradient_seconds[clients]

    def turn_seconds(self, counts: Ints | int, clients: Any = slice(None)) -> Floats:
        return self.talking + counts * self.a_sample(clients)

    def samples_within(self, seconds: float) -> Ints:
        """Return the whole samples that each client fits into a turn of that length."""
        fitting = (seconds * AN_INSTANT - self.talking) / self.a_sample()
        return np.clip(fitting, 0, 2**40).astype(np.int64)

    def billed(self, turns: Turns, lanes: int, gradients: Any, link_bytes: Any) -> Any:
        """Return the time of each lane's slowest turn, given the gradients on each of its samples."""
        computing = turns.largest(turns.counts * self.gradient_seconds[turns.clients], lanes)
        return self.round_seconds + gradients * computing + link_bytes * self.byte_seconds
