"""What rounds cost, counted as it is spent."""

import math
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self

import numpy as np

from strategies.algorithm import Algorithm


class TurnSize(NamedTuple):
    """The numbers in one turn's message and download, and in the buffers that go both ways."""

    up: int = 0
    down: int = 0
    buffers: int = 0

    def bytes(self, algorithm: Algorithm, itemsize: int) -> tuple[int, int]:
        """Return its bytes up, after any compression, and down."""
        message = math.ceil(algorithm.upload_bytes(self.up, itemsize)) if self.up else 0
        return self.buffers * itemsize + message, (self.buffers + self.down) * itemsize


@dataclass(frozen=True)
class Costs:
    """Each field is a number, or an array with one for each lane or recorded round."""

    samples: Any = 0.0
    bytes_up: Any = 0.0
    bytes_down: Any = 0.0
    seconds: Any = 0.0
    """The modelled time."""
    discarded: Any = 0.0
    """The number of messages that were not finite, and were taken for zero."""
    gradients: Any = 0.0
    """The gradients that were taken, which may be several on a sample."""
    rounds: Any = 0.0
    """The server's updates."""
    wasted: Any = 0.0
    """The samples of the turns that did not count."""
    messages: Any = 0.0
    staleness: Any = 0.0
    """The sum over those messages of the server's updates since each one's download."""

    def __iter__(self) -> Any:
        return iter(vars(self).values())

    def __add__(self, other: Self) -> "Costs":
        return Costs(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))

    def map(self, function: Any) -> "Costs":
        return Costs(*map(function, self))

    @classmethod
    def stack(cls, costs: list[Self]) -> "Costs":
        return Costs(*np.reshape([list(each) for each in costs], (-1, len(fields(cls)))).T)
