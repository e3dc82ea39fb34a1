"""Rounds that leave their stragglers behind."""

from dataclasses import replace
from typing import Any

import numpy as np

from clients.protocol.rounds import Round
from clients.support.keys import key
from clients.support.sections import KeyFault
from clients.support.setting import Setting
from strategies.schedulers.base import Attendance, Rhythm, Roster, typical
from strategies.schedulers.clock import AN_INSTANT, Clock
from strategies.schedulers.wait_for_all import WaitForAll


class WaitFor(WaitForAll, added_by="wait_for", plain=True, linear=True, deterministic=True):
    """A round ends when that share of its clients, rounded up, has answered.

    All who answer at that instant count, and their weights are scaled up to the same sum. The rest
    are paid for and discarded. From Bonawitz et al., "Towards Federated Learning at Scale".
    """

    wait_for: float = key(gt=0, le=1, tune=(0.1, 1), on_request=True, by_lane=False, off=1)

    @property
    def is_neutral(self) -> bool:
        return self.wait_for == 1

    def messages_a_round(self, participants: int) -> int:
        return int(self._needed(participants))

    def ended(self, present: Attendance, clock: Clock, lanes: int) -> tuple[Attendance, Any]:
        _, longest = super().ended(present, clock, lanes)
        answering = present.answering.listed(lanes)
        seconds = clock.turn_seconds(answering.counts, answering.clients)
        needed = self._needed(present.invited.totals(None, lanes) * np.ones((lanes, 1)))
        in_order = np.lexsort((seconds, np.asarray(answering.lanes)))
        heard = answering.totals(None, lanes)
        last_needed = (np.cumsum(heard)[:, None] - heard + needed - 1).astype(int)
        enough = (needed > 0) & (heard >= needed)  # or else it waits for the dropouts
        length = longest * np.ones((lanes, 1))
        length[enough] = seconds[in_order[last_needed[enough]]]
        if (in_time := seconds <= length[answering.lanes, 0] * AN_INSTANT).all():
            return present, length
        return replace(
            present, answering=answering.take(in_time).weighing_as(answering, lanes)
        ), length

    def rhythm(self, roster: Roster, round: Round) -> Rhythm:
        assert roster.clock
        seconds, waiting = roster.clock.turn_seconds(round.counts), super().rhythm(roster, round)
        if self.is_neutral or not np.ptp(seconds):
            return waiting
        if not roster.invites_all(round):
            return Rhythm(typical(seconds, self.wait_for), False, False)
        length = np.sort(seconds)[self.messages_a_round(len(seconds)) - 1]
        return Rhythm(float(length), not roster.dropout, bool(length == seconds.max()))

    def settle(self, setting: Setting) -> dict[str, Any]:
        if setting.hides_clients and not self.is_neutral:
            raise KeyFault(
                "wait_for",
                "cannot go with privacy for each client, since one client that joins can push out another. "
                "Use a deadline.",
            )
        return {}

    def _needed(self, invited: Any) -> Any:
        return np.ceil(self.wait_for * invited / AN_INSTANT)
