"""Synchronous rounds."""

from dataclasses import replace
from typing import Any

import numpy as np

from clients.protocol.replies import Update
from clients.protocol.rounds import Round
from strategies.samplers.base import client_draws
from strategies.schedulers.base import Attendance, Availability, Scheduler


class WaitForAll(Scheduler, plain=True, linear=True, deterministic=True):
    """A round lasts until its slowest client is done. One that drops out is waited for, and billed."""

    def attendance(self, clients: Availability, round: Round) -> Attendance:
        sampler, dropout, lanes = clients.sampler, clients.dropout, len(round.trials)
        invited = sampler.turns(round)
        if invited.lanes is None and not dropout:
            return Attendance(invited, invited)
        listed = left = invited.listed(lanes)
        if dropout:
            left = listed.take(
                client_draws(round, "dropout")[listed.lanes, listed.clients] >= dropout
            )
        presence = anyone = (left.totals(left.weights, lanes) != 0).astype(float)
        if not (dropout or sampler.is_independent):
            return Attendance(invited, invited, anyone, anyone)
        if np.ptp(round.weights) and not clients.present_stand_for_all:
            presence = anyone * sampler.presence(listed, left, round)
        if sampler.is_independent:
            answering = replace(left, weights=left.weights / (1 - dropout)) if dropout else invited
            return Attendance(invited, answering, presence, anyone)
        before, after = (each.totals(each.weights, lanes)[left.lanes, 0] for each in (listed, left))
        return Attendance(
            invited, replace(left, weights=left.weights * before / after), presence, presence
        )

    def samples(self, attendance: Attendance, reply: Update, lanes: int) -> tuple[Any, Any]:
        invited, answering = attendance.invited, attendance.answering
        allowed = invited.largest_count(lanes)
        slowest = np.minimum(allowed, reply.most_samples)  # a solver may stop early
        if answering is invited:
            return reply.samples, slowest
        lost = invited.totals(invited.counts, lanes) - answering.totals(answering.counts, lanes)
        some_dropped = answering.totals(None, lanes) < invited.totals(None, lanes)
        return reply.samples + lost, np.where(some_dropped, allowed, slowest)
