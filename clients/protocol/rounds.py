"""What the server's parts are told about the round in hand."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from clients.protocol.schedules import Schedule, StepSizes
from clients.protocol.turns import Turns
from clients.support import streams
from clients.support.arrays import Arrays, Floats, Ints, rows_of


@dataclass(frozen=True)
class Round:
    """One round of a block of lanes."""

    index: int
    """The round's number, from 0."""
    K: int
    H: int
    weights: Floats
    """Every client's weight in the global objective, whether or not it takes part."""
    participants: int
    """The number of clients that the scenario asks for in a round."""
    base_step: Floats
    schedule: Schedule
    stream: str
    trials: Ints
    participation: float = 1.0
    """The share of the clients that the scenario asks for."""
    totals: Arrays = field(default_factory=dict)
    """The weighted sums over all clients of the state that the algorithm names in `totals`."""
    work: Ints | None = None
    """Each client's samples in a round, where they are not all H."""
    stand_ins: Turns | None = None
    """The turns that stand for all the clients, where the sampler lets those present do so."""
    span: float | None = None
    """The rounds that fit into a budget of time, with any fraction, where all take equally long."""
    scale: Floats | None = None
    """Each lane's factor on the step for the time that has passed, where they do not."""
    absent: tuple[int, ...] = ()
    """The clients that miss this round in every lane."""

    @property
    def sample_stream(self) -> str:
        """The stream of the clients' samples.

        It differs with who is absent, or else two sums could differ by exactly one site's message.
        """
        return f"{self.stream} without {self.absent}" if self.absent else self.stream

    @property
    def counts(self) -> Ints:
        """Each client's samples in a round."""
        return np.full(len(self.weights), self.H) if self.work is None else self.work

    @property
    def most_samples(self) -> int:
        """The samples of the busiest client in a round."""
        return self.H if self.work is None else int(self.work.max())

    @property
    def everyone(self) -> Turns:
        """A turn for each client in each lane, at its own weight."""
        return Turns(np.arange(len(self.weights)), self.counts, self.weights)

    @property
    def steps(self) -> StepSizes:
        return StepSizes(self.base_step, self.schedule, self.index, self.span or self.K, self.scale)

    @property
    def step(self) -> Floats:
        """The step of a method that updates once a round, as [lanes, 1]."""
        return self.steps.sizes()[0]

    def random(self, size: int = 1, purpose: str = "") -> Floats:
        """Return [lanes, size] uniform draws, which differ by trial, round and purpose."""
        key = streams.stream_key(self.stream, f"server {purpose}")
        return streams.uniforms(key, self.trials, 0, self.index, size)

    def at_share_of_time(self, share: Floats) -> "Round":
        """Return the round with its schedule at each lane's share. An `inverse` one still counts updates."""
        if (schedule := self.schedule).is_constant:
            return self
        counting = schedule.kind == "inverse"
        by_time = Schedule(warmup=schedule.warmup) if counting else schedule
        # A turn that begins as the time ends may still count, and must not have a step of 0.
        scale = by_time.at(np.minimum(share, 1 - 1e-6) * self.K, self.K)
        rest = replace(schedule, warmup=0.0) if counting else Schedule()
        return replace(self, schedule=rest, scale=scale)

    def at(self, lanes: Any) -> "Round":
        """Return the round as these lanes see it."""
        return replace(
            self,
            base_step=self.base_step[lanes],
            trials=self.trials[lanes],
            totals=rows_of(self.totals, lanes),
            scale=None if self.scale is None else self.scale[lanes],
        )
