"""Step schedules, and the weights of averaged outputs, by the number of updates made so far."""

from dataclasses import dataclass

import numpy as np

from clients.arrays import Floats


@dataclass(frozen=True)
class Schedule:
    """`halfway` is constant for half the run, and `inverse` from then on."""

    kind: str = "constant"
    offset: float = 1.0

    def factors(self, first: int, count: int, total: int) -> Floats:
        """On the step, for `count` updates from `first` on, of `total`."""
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
            case "halfway":
                return self.offset / (self.offset + np.maximum(t + 1 - total // 2, 0))
        raise ValueError(f"unknown schedule {self.kind!r}: use constant, linear, cosine or inverse")

    def output_weights(self, output: str, first: int, count: int, total: int) -> Floats:
        """Of the iterates before those updates, in an `average` or `weighted` output."""
        if output == "average":
            return np.ones(count)
        t = np.arange(first, first + count) - (total // 2 if self.kind == "halfway" else 0)
        return np.where(t < 0, 0.0, self.offset + t)
