"""What a strategy is told about the round in hand."""

from dataclasses import dataclass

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

    @property
    def step(self) -> Floats:
        """[lanes, 1]: the step of a method that updates once a round."""
        return self.base_step[:, None] * self.schedule.factors(self.index, 1, self.K)

    def descend(self, x: Floats, *, momentum: float = 0.0) -> Descend:
        """A request for H local steps from x. The schedule counts local steps across rounds."""
        factors = self.schedule.factors(self.index * self.H, self.H, self.K * self.H)
        return Descend(x, self.samples, self.base_step, factors, momentum)
