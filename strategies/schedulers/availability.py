"""The scenario key `availability`: when each client is online. Each trial has spells of its own."""

import math
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from clients import kernels
from clients.support import streams
from clients.support.arrays import Floats, Ints
from clients.support.key_types import Positive, by_kind
from clients.support.sections import Section

Share = Annotated[float, Field(ge=1e-3, le=1)]


class Availability(Section):
    kind: str

    @property
    def online_share(self) -> float:
        return getattr(self, "share", 1.0)

    def spells(self, stream: str, trials: Ints, M: int) -> Any:
        """Return the kernels' `Spells` of the clients, in lanes that have these trials."""
        length, latest = self._length_and_room(len(trials), M)
        key, trials = streams.stream_key(stream, "spells"), np.array(trials, np.int64)
        return kernels.spells.Spells(float(self.online_share), float(length), key, trials, latest)

    def _length_and_room(self, lanes: int, M: int) -> tuple[float, Floats]:
        return math.inf, np.zeros((0, M, 4))

    def chance_to_stay(self, seconds: float) -> float:
        """Return the chance that a client which has just come online stays for so long."""
        raise NotImplementedError

    def chance_to_miss(self, seconds: float) -> float:
        """Return the chance that a client is offline for all of so long a run."""
        return 0.0


class Always(Availability):
    kind: Literal["always"] = "always"


class Daily(Availability):
    """A client is online for a `share` of each `period`, at a phase of its own."""

    kind: Literal["daily"]
    share: Share = 0.5
    period: Positive = 86_400.0

    def chance_to_stay(self, seconds: float) -> float:
        return float(seconds <= self.share * self.period)

    def chance_to_miss(self, seconds: float) -> float:
        return max(1 - self.share - seconds / self.period, 0)

    def _length_and_room(self, lanes: int, M: int) -> tuple[float, Floats]:
        return self.period, np.zeros((0, M, 4))


class Markov(Availability):
    """A client is online for a `share` of the time, in spells of exponential length with the mean `stay`."""

    kind: Literal["markov"]
    share: Share = 0.5
    stay: Positive = 600.0

    def chance_to_stay(self, seconds: float) -> float:
        return math.exp(-seconds / self.stay)

    def chance_to_miss(self, seconds: float) -> float:
        away = 1 - self.share
        return away and away * math.exp(-seconds * self.share / (self.stay * away))

    def _length_and_room(self, lanes: int, M: int) -> tuple[float, Floats]:
        return self.stay, np.zeros((lanes, M, 4))


def online_at(spells: Any, times: Floats) -> tuple[Any, Floats]:
    """Return whether each client is online at its lane's time, and until when that lasts, as [lanes, M]."""
    shape = len(times), spells.latest.shape[1]
    online, until = np.empty(shape, bool), np.empty(shape)
    kernels.spells.fill_spells(spells, np.array(times, float).ravel(), online, until)
    return online, until


AnyAvailability = Annotated[Availability, by_kind(Always, Markov, Daily)]
