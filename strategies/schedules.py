"""Step schedules: a factor on the step, by the number of updates made so far."""

from dataclasses import dataclass

import numpy as np

from clients.arrays import Floats


@dataclass(frozen=True)
class Schedule:
    kind: str = "constant"
    offset: float = 1.0

    def factors(self, first: int, count: int, total: int) -> Floats:
        """For `count` updates from `first` on, of `total`. Update 0 has factor 1."""
        t = np.arange(first, first + count)
        match self.kind:
            case "constant":
                return np.ones(count)
            case "linear":
                return 1 - t / total
            case "cosine":
                return (1 + np.cos(np.pi * t / total)) / 2
            case "inverse":
                return self.offset / (self.offset + t)
        raise ValueError(f"unknown schedule {self.kind!r}: use constant, linear, cosine or inverse")
