"""What a strategy is told about the round in hand."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clients import streams
from clients.arrays import Floats
from clients.requests import Descend, Samples
from strategies.schedules import Schedule


@dataclass(frozen=True)
class Round:
    index: int
    """From 0."""
    K: int
    H: int
    samples: Samples
    """H fresh samples for each client."""
    base_step: Floats
    """[lanes], before the schedule."""
    schedule: Schedule
    weights: Floats
    """[M]: of all clients in the global objective, whether or not they take part."""

    @property
    def step(self) -> Floats:
        """[lanes, 1]: the step of a method that updates once a round."""
        return self.base_step[:, None] * self.schedule.factors(self.index, 1, self.K)

    @property
    def factors(self) -> Floats:
        """On each of H local steps. The schedule counts local steps across rounds."""
        return self.schedule.factors(self.index * self.H, self.H, self.K * self.H)

    @property
    def taking_part(self) -> Any:
        """[M, lanes, 1]"""
        return self.samples.weights[:, :, None] > 0

    def descend(self, x: Floats, **options: Any) -> Descend:
        """A request for H local steps from x."""
        return Descend(x, self.samples, self.base_step, self.factors, **options)


def with_participants(samples: Samples, index: int, count: int) -> Samples:
    """`count` clients in each lane, drawn evenly from the seed, the trial and the round."""
    M = len(samples.weights)
    if count >= M:
        return samples
    key = streams.stream_key(samples.stream, "participants")
    draws = streams.fractions(key, samples.trials, np.arange(M)[:, None], index, 0)
    chosen = draws <= np.partition(draws, count - 1, axis=0)[count - 1]
    weights = samples.weights * chosen
    return replace(samples, counts=samples.counts * chosen, weights=weights / weights.sum(axis=0))
