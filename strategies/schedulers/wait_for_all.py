"""Synchronous rounds."""

from dataclasses import replace
from typing import Any

import numpy as np

from clients.protocol.rounds import Round
from clients.protocol.turns import Turns
from clients.support.arrays import Arrays, Floats
from strategies.samplers.base import client_draws
from strategies.schedulers.availability import online_at
from strategies.schedulers.base import Attendance, Rhythm, Roster, Scheduler, typical
from strategies.schedulers.clock import AN_INSTANT, Clock


class WaitForAll(Scheduler, plain=True, linear=True, deterministic=True):
    """A round lasts until its slowest client is done. One that drops out is waited for, and billed."""

    def begin(self, roster: Roster, round: Round) -> Arrays:
        is_watched = roster.clock and roster.clock.is_watched
        return {"now": np.zeros((len(round.trials), 1))} if is_watched else {}

    def attendance(self, roster: Roster, round: Round, state: Arrays) -> Attendance:
        if not state:
            invited = roster.sampler.turns(round)
            lost = np.isin(invited.clients, round.absent) if round.absent else None
            return _making_up(roster, round, invited, lost)
        clock, lanes, start = roster.clock, len(round.trials), state["now"]
        assert clock
        if roster.always_online:
            invited = roster.sampler.turns(round)
            present = _making_up(roster, round, invited, self.too_slow(clock, invited))
        else:
            start = self.start(roster, round, np.minimum(start, clock.end * AN_INSTANT))
            present = self._of_those_online(roster, round, start)
        present, seconds = self.ended(present, clock, lanes)
        now = np.maximum(start + seconds, state["now"])
        return replace(present, state={"now": now}).only_in(now <= clock.end * AN_INSTANT)

    def start(self, roster: Roster, round: Round, now: Floats) -> Floats:
        """Return when each lane's round begins, which is as soon as any client is online."""
        online, until = online_at(roster.spells(round), now)
        return np.where(online.any(axis=1, keepdims=True), now, until.min(axis=1, keepdims=True))

    def too_slow(self, clock: Clock, invited: Turns) -> Any:
        """Return whether each turn cannot end in time, or None if all can."""
        return None

    def ended(self, present: Attendance, clock: Clock, lanes: int) -> tuple[Attendance, Any]:
        """Return who has answered when the round ends, and how long it takes."""
        invited = present.invited
        longest = invited.largest(clock.turn_seconds(invited.counts, invited.clients), lanes)
        # Time must pass in an empty round too, or a run might never end.
        return present, np.where(
            longest > 0, longest, clock.round_seconds or clock.turn_seconds(1).min()
        )

    def rhythm(self, roster: Roster, round: Round) -> Rhythm:
        assert roster.clock
        seconds, count = roster.clock.turn_seconds(round.counts), round.participants
        if roster.invites_all(round):
            return Rhythm(float(seconds.max()), True, True)
        is_steady = (
            roster.always_online and roster.sampler.draws_fixed_number and not np.ptp(seconds)
        )
        return Rhythm(typical(seconds, count / (count + 1)), bool(is_steady), True)

    def _of_those_online(self, roster: Roster, round: Round, start: Floats) -> Attendance:
        clock, (online, until) = roster.clock, online_at(roster.spells(round), start)
        assert clock
        invited, reach = roster.sampler.among(round, online, roster.availability.online_share)
        ends = start[invited.lanes, 0] + clock.turn_seconds(invited.counts, invited.clients)
        lost = ends > until[invited.lanes, invited.clients] * AN_INSTANT
        if (slow := self.too_slow(clock, invited)) is not None:
            lost |= slow
        present = _making_up(roster, round, invited, lost)
        return replace(present, presence=reach * present.presence, pace=reach * present.pace)


def _making_up(roster: Roster, round: Round, invited: Turns, lost: Any = None) -> Attendance:
    """Return the attendance after dropouts. The turns that are `lost` count as dropouts too."""
    sampler, dropout, lanes = roster.sampler, roster.dropout, len(round.trials)
    may_lose = dropout or lost is not None
    if invited.lanes is None and not may_lose:
        return Attendance(invited, invited)
    listed = left = invited.listed(lanes)
    if may_lose:
        stays = np.ones(len(listed), bool)
        if lost is not None:
            stays = ~(np.repeat(lost, lanes) if invited.lanes is None else lost)
        if dropout:
            stays &= client_draws(round, "dropout")[listed.lanes, listed.clients] >= dropout
        left = listed.take(stays)
    presence = anyone = (left.totals(left.weights, lanes) != 0).astype(float)
    if not (may_lose or sampler.is_independent):
        return Attendance(invited, invited, anyone, anyone)
    if np.ptp(round.weights) and not roster.present_stand_for_all:
        presence = anyone * sampler.presence(listed, left, round)
    if sampler.is_independent:
        answering = replace(left, weights=left.weights / (1 - dropout)) if may_lose else invited
        return Attendance(invited, answering, presence, anyone)
    return Attendance(invited, left.weighing_as(listed, lanes), presence, presence)
