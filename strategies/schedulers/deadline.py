"""Rounds of a fixed length."""

from dataclasses import replace
from typing import Any

import numpy as np

from clients.protocol.rounds import Round
from clients.protocol.turns import Turns
from clients.support.arrays import Floats, Ints
from clients.support.keys import key
from strategies.schedulers.base import Attendance, Rhythm, Roster
from strategies.schedulers.clock import AN_INSTANT, Clock
from strategies.schedulers.wait_for_all import WaitForAll


class Deadline(WaitForAll, added_by="deadline", plain=True, linear=True, deterministic=True):
    """Every round takes `deadline` seconds, and each client does the whole samples that fit.

    One with none is a dropout. Over Batched FL this is close to Tyurin and Richtárik's Malenia SGD.
    """

    deadline: float = key(gt=0, le=1e100, tune=(1, 2), on_request=True, by_lane=False)
    """The range to tune it in is a stand-in, since the true one follows from the scenario's clock."""

    @property
    def fixed_seconds(self) -> float:
        return self.deadline

    def own_counts(self, clock: Clock) -> Ints:
        return np.maximum(clock.samples_within(self.deadline), 1)

    def start(self, roster: Roster, round: Round, now: Floats) -> Floats:
        return now

    def too_slow(self, clock: Clock, invited: Turns) -> Any:
        slow = clock.turn_seconds(invited.counts, invited.clients) > self.deadline * AN_INSTANT**2
        return slow if slow.any() else None

    def ended(self, present: Attendance, clock: Clock, lanes: int) -> tuple[Attendance, Any]:
        if (slow := self.too_slow(clock, invited := present.invited)) is not None:
            present = replace(present, invited=replace(invited, counts=invited.counts * ~slow))
        return present, self.deadline

    def rhythm(self, roster: Roster, round: Round) -> Rhythm:
        assert roster.clock
        return Rhythm(self.deadline, True, self.too_slow(roster.clock, round.everyone) is None)
