"""Step schedules, and the weights of averaged outputs, by the number of updates made so far."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from clients.support.arrays import Floats, Ints


@dataclass(frozen=True)
class Schedule:
    """A factor on the step at each update. `halfway` is constant for half the run, and then `inverse`."""

    kind: str = "constant"
    offset: float = 1.0
    warmup: float = 0.0
    """The share of the updates over which the step rises evenly to the schedule's."""

    @property
    def is_constant(self) -> bool:
        return self.kind == "constant" and not self.warmup

    def factors(self, first: int, count: int, total: float) -> Floats:
        """Return the factors on the step for `count` updates from `first` on, of `total`."""
        return self.at(np.arange(first, first + count), total)

    def at(self, t: Any, total: float) -> Floats:
        decay = self._decay(t, total)
        return decay * np.minimum((t + 1) / (self.warmup * total), 1) if self.warmup else decay

    def _decay(self, t: Ints, total: float) -> Floats:
        match self.kind:
            case "constant":
                return np.ones(len(t))
            case "linear":
                return 1 - t / total
            case "cosine":
                return (1 + np.cos(np.pi * t / total)) / 2
            case "inverse":
                return self.offset / (self.offset + t)
            case "halfway":
                return self.offset / (self.offset + np.maximum(t + 1 - total // 2, 0))
        raise ValueError(f"unknown schedule {self.kind!r}: use constant, linear, cosine or inverse")

    def output_weights(self, output: str, first: int, count: int, total: float) -> Floats:
        """Return the weights of the iterates before those updates, in an `average` or `weighted` output."""
        if output == "average":
            return np.ones(count)
        t = np.arange(first, first + count) - (total // 2 if self.kind == "halfway" else 0)
        return np.where(t < 0, 0.0, self.offset + t)


@dataclass(frozen=True)
class StepSizes:
    """The step sizes of round number `round`, of K. A schedule counts local steps across rounds."""

    base: Floats
    """Each lane's step, before the schedule."""
    schedule: Schedule
    round: int
    K: float
    """It has a fraction where a budget of time ends within a round."""
    scale: Floats | None = None
    """Each lane's further factor on this round's steps, where lanes differ in the time that has passed."""

    def factors(self, updates: int = 1) -> Floats:
        """Return the schedule's factors for a method that makes so many updates in a round."""
        return self.schedule.factors(self.round * updates, updates, self.K * updates)

    def sizes(self, updates: int = 1) -> Floats:
        """Return the steps of those updates, as [updates, lanes, 1]."""
        base = self.base if self.scale is None else self.base * self.scale
        return self.factors(updates)[:, None, None] * base[:, None]

    def output_weights(self, output: str, updates: int = 1) -> Floats:
        """Return the weights of the iterates before those updates, in an averaged output."""
        return self.schedule.output_weights(output, self.round * updates, updates, self.K * updates)
