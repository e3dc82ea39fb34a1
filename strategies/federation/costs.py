"""What rounds cost, counted as it is spent."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np


@dataclass(frozen=True)
class Costs:
    """Each field is a number, or an array with one for each lane or recorded round."""

    samples: Any = 0.0
    bytes_up: Any = 0.0
    bytes_down: Any = 0.0
    slowest_samples: Any = 0.0
    """The gradients of each round's slowest client, which the others wait for."""
    link_bytes: Any = 0.0
    """The bytes on one client's link, both ways."""
    discarded: Any = 0.0
    """The number of messages that were not finite, and were taken for zero."""
    gradients: Any = 0.0
    """The gradients that were taken, which may be several on a sample."""

    def __iter__(self) -> Any:
        return iter(vars(self).values())

    def __add__(self, other: Self) -> "Costs":
        return Costs(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))

    def map(self, function: Any) -> "Costs":
        return Costs(*map(function, self))

    @classmethod
    def stack(cls, costs: list[Self]) -> "Costs":
        return Costs(*np.reshape([list(each) for each in costs], (-1, len(fields(cls)))).T)
