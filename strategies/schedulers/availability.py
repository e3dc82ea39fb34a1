"""The scenario key `availability`: when each client is online. Each trial has spells of its own."""

import math
from collections.abc import Callable
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from clients.support import streams
from clients.support.arrays import Floats, Ints
from clients.support.key_types import Positive, by_kind
from clients.support.sections import Section

Share = Annotated[float, Field(ge=1e-3, le=1)]
Spells = Callable[[Ints, Ints, Floats], tuple[Any, Floats]]
"""A function of lanes, clients and times. It returns whether each is online then, and until when that lasts."""


class Availability(Section):
    kind: str

    @property
    def online_share(self) -> float:
        return getattr(self, "share", 1.0)

    def spells(self, stream: str, trials: Ints, M: int) -> Spells:
        """Return the spells of the clients, in lanes that have these trials."""
        raise NotImplementedError

    def chance_to_stay(self, seconds: float) -> float:
        """Return the chance that a client which has just come online stays for so long."""
        raise NotImplementedError


class Always(Availability):
    kind: Literal["always"] = "always"


class Daily(Availability):
    """A client is online for a `share` of each `period`, at a phase of its own."""

    kind: Literal["daily"]
    share: Share = 0.5
    period: Positive = 86_400.0

    def chance_to_stay(self, seconds: float) -> float:
        return float(seconds <= self.share * self.period)

    def spells(self, stream: str, trials: Ints, M: int) -> Spells:
        key = streams.stream_key(stream, "phases")

        def at(lanes: Ints, clients: Ints, times: Floats) -> tuple[Any, Floats]:
            phases = streams.fractions(key, trials[lanes], clients, 0, 0)
            # The nudge puts a spell's end into the next spell, however it was rounded.
            days, part = np.divmod(times / self.period + phases + 1e-9, 1)
            online = part < self.share
            return online, (days + np.where(online, self.share, 1) - phases) * self.period

        return at


class Markov(Availability):
    """A client is online for a `share` of the time, in spells of exponential length with the mean `stay`."""

    kind: Literal["markov"]
    share: Share = 0.5
    stay: Positive = 600.0

    def chance_to_stay(self, seconds: float) -> float:
        return math.exp(-seconds / self.stay)

    def spells(self, stream: str, trials: Ints, M: int) -> Spells:
        return _MarkovSpells(self, streams.stream_key(stream, "spells"), trials, M)


class _MarkovSpells:
    """Each client's latest spell. Its draws are counted, so a resumed run finds the same ones again."""

    def __init__(self, law: Markov, key: streams.Key, trials: Ints, M: int) -> None:
        self.law, self.key, self.trials, self.M = law, key, trials, M
        self.count, self.online = np.zeros(len(trials) * M, int), np.zeros(len(trials) * M, bool)
        self.since, self.until = np.zeros((2, len(trials) * M))

    def __call__(self, lanes: Ints, clients: Ints, times: Floats) -> tuple[Any, Floats]:
        places, times = np.broadcast_arrays(lanes * self.M + clients, times)
        earlier = places[times < self.since[places]]
        self.count[earlier] = self.until[earlier] = 0
        behind, asked = places.ravel(), times.ravel()
        while (ended := self.until[behind] <= asked).any():
            behind, asked = behind[ended], asked[ended]
            self._draw_next(behind)
        return self.online[places], self.until[places]

    def _draw_next(self, places: Ints) -> None:
        (lanes, clients), count, share = (
            np.divmod(places, self.M),
            self.count[places],
            self.law.share,
        )
        first, length = streams.uniforms(self.key, self.trials[lanes], clients, count, 2).T
        online = self.online[places] = np.where(count, ~self.online[places], first < share)
        self.count[places], self.since[places] = count + 1, self.until[places]
        self.until[places] -= self.law.stay * np.where(online, 1, 1 / share - 1) * np.log(length)


AnyAvailability = Annotated[Availability, by_kind(Always, Markov, Daily)]
