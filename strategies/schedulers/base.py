"""The interface of schedulers."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from clients.protocol.rounds import Round
from clients.protocol.turns import Turns
from clients.support.arrays import Arrays, Floats, Ints
from clients.support.parts import Part
from clients.support.sections import KeyFault
from strategies.samplers.base import ClientSampler
from strategies.schedulers.availability import Always, Availability
from strategies.schedulers.clock import Clock


@dataclass(frozen=True)
class Roster:
    """Which clients can be had, and how long they take, whatever the algorithm."""

    sampler: ClientSampler
    dropout: float = 0.0
    """The chance that an invited client does not answer."""
    present_stand_for_all: bool = False
    """Whether those who answer stand for all, as in Flower, which favours small clients."""
    clock: Clock | None = None
    availability: Availability = field(default_factory=Always)
    _spells: dict[bytes, Any] = field(default_factory=dict, init=False)

    @property
    def always_online(self) -> bool:
        return self.availability.online_share == 1

    def spells(self, round: Round) -> Any:
        if (name := round.trials.tobytes()) not in self._spells:
            self._spells[name] = self.availability.spells(
                round.stream, round.trials, len(round.weights)
            )
        return self._spells[name]

    def invites_all(self, round: Round) -> bool:
        everyone = self.sampler.invites_all(
            round.participation, round.participants, len(round.weights)
        )
        return everyone and self.always_online


@dataclass(frozen=True)
class Attendance:
    """Who takes part in a round. Each share and time is [lanes, 1], or one number for all lanes."""

    invited: Turns
    """The turns whose download and samples are paid for."""
    answering: Turns
    """Those of them that count, with weights that make up for the others."""
    presence: Any = 1.0
    """The share of the way to the answering clients' average that a lane may go without a bias."""
    pace: Any = 1.0
    """The share of its update that the server takes. It is 0 where no client answers."""
    state: Arrays = field(default_factory=dict)
    """The scheduler's state after the round. Where the clock is watched, it has the time as `now`."""
    in_time: Any = True
    """Whether the round ends before the clock does. A lane in which it does not has no turns."""
    staleness: Any = 0
    """For each answering turn, the server's updates since its download."""
    discount: Any = 1.0
    """For each answering turn, the factor on its message."""
    places: Any = None
    """For each answering turn, its client's place among those at work, where turns outlast rounds."""
    lost: Any = (0.0, 0.0)
    """The turns that are paid for besides the `invited`, since they ended without a message, and their samples."""

    def only_in(self, in_time: Any) -> "Attendance":
        """Return it without the turns of the other lanes."""
        if in_time.all():
            return self
        invited, answering = (each.listed(len(in_time)) for each in (self.invited, self.answering))
        return replace(
            self,
            invited=invited.take(in_time[invited.lanes, 0]),
            answering=answering.take(in_time[answering.lanes, 0]),
            presence=self.presence * in_time,
            pace=self.pace * in_time,
            in_time=in_time,
        )


class Rhythm(NamedTuple):
    """What a scheduler's rounds are like."""

    seconds: float
    """About the time from one update to the next."""
    is_steady: bool
    """Whether that is exact, for every round of every trial."""
    hears_all: bool
    """Whether each invited client's message counts in its own round, unless it drops out."""
    work: float = 1.0
    """The samples that an update costs on average, over those of a round that waits for all."""


class Scheduler(Part):
    """A rule for who works in each round, and what the round waits for."""

    is_asynchronous: ClassVar[bool] = False
    """Whether a turn may outlast the round in which it began."""

    def begin(self, roster: Roster, round: Round) -> Arrays:
        """Return its state before the first round."""
        raise NotImplementedError

    def attendance(self, roster: Roster, round: Round, state: Arrays) -> Attendance:
        """Return who takes part in the round. It leaves the state as it is."""
        raise NotImplementedError

    def rhythm(self, roster: Roster, round: Round) -> Rhythm:
        raise NotImplementedError

    @property
    def fixed_seconds(self) -> float | None:
        """The length of every round, if it sets one. Its clients' samples then follow from that."""
        return None

    def own_counts(self, clock: Clock) -> Ints | None:
        """Return each client's samples in a turn, if it sets them itself."""
        return None

    def turns_a_round(self, participants: int) -> int:
        """Return about how many turns are paid for in a round."""
        return participants

    def messages_a_round(self, participants: int) -> int:
        """Return about how many messages the server combines."""
        return self.turns_a_round(participants)

    def placed_over(self, current: Any, given: Mapping[str, Any]) -> Any:
        if other := current.traits.added_by:
            raise KeyFault(
                self.traits.added_by,
                f"cannot go with {other}, since each decides when a round ends. List a strategy for each.",
            )
        return self


def typical(seconds: Floats, share: float) -> float:
    """Return the time by which that share of the turns has ended."""
    return float(np.quantile(seconds, share, method="inverted_cdf"))
