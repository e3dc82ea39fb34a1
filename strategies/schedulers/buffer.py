"""Asynchronous rounds."""

from dataclasses import replace
from typing import Any

import numpy as np

from clients.protocol.rounds import Round
from clients.protocol.turns import Turns
from clients.support.arrays import Arrays, Ints
from clients.support.keys import key
from clients.support.sections import KeyFault
from clients.support.setting import Setting
from strategies.schedulers.base import Attendance, Rhythm, Roster, Scheduler
from strategies.schedulers.timeline import Timeline

_USUAL_SIZE = 10


class Buffer(Scheduler, added_by="buffer", linear=True, deterministic=True):
    """Nobody waits. When B messages are there, the server takes G = (M/B)·Σ wᵢ(1 + τ)^−staleness·uᵢ.

    B is `buffer`, and τ counts the server's updates since that client's download. From Nguyen et
    al., "Federated Learning with Buffered Asynchronous Aggregation".
    """

    buffer: int | None = key(None, ge=1, le=10**9)
    staleness: float = key(0.5, ge=0, le=100, tune=(0, 2), on_request=True, by_lane=False)

    is_asynchronous = True

    @property
    def is_neutral(self) -> bool:
        return False

    def turns_a_round(self, participants: int) -> int:
        return self.buffer or max(min(_USUAL_SIZE, participants // 2), 1)

    def settle(self, setting: Setting) -> dict[str, Any]:
        if (size := self.turns_a_round(setting.participants)) > setting.participants:
            raise KeyFault(
                "buffer",
                f"is {size:,}, and only {setting.participants:,} clients are at work. It cannot be larger than that.",
            )
        if obstacle := _obstacle(setting):
            raise KeyFault("buffer", obstacle)
        return {"buffer": size}

    def begin(self, roster: Roster, round: Round) -> Arrays:
        shared, _ = _distinct(roster, round)
        return Timeline.first_state(shared) | {"now": np.zeros((len(round.trials), 1))}

    def attendance(self, roster: Roster, round: Round, state: Arrays) -> Attendance:
        shared, of_lane = _distinct(roster, round)
        timeline = Timeline(roster, shared, state, size := self.turns_a_round(round.participants))
        timeline.run()
        in_time = (timeline.filled == size)[of_lane]
        lanes = np.flatnonzero(in_time)
        clients, places, versions = timeline.arrived[:, of_lane[lanes]].reshape(3, -1)
        order = np.argsort(clients, kind="stable")
        clients, staleness = clients[order], round.index - versions[order]
        weights = len(round.weights) / size * round.weights[clients]
        answering = Turns(clients, round.counts_of(clients), weights, np.repeat(lanes, size)[order])
        return Attendance(
            _with_lost(answering, timeline.lost, round, of_lane, in_time),
            answering,
            presence=in_time[:, None].astype(float),
            pace=in_time[:, None].astype(float),
            state=timeline.state | {"now": timeline.now[of_lane, None]},
            in_time=in_time[:, None],
            staleness=staleness,
            discount=(1.0 + staleness) ** -self.staleness,
            places=places[order],
        )

    def downloads(self, roster: Roster, round: Round, state: Arrays) -> tuple[Ints, ...]:
        """Return the lanes and places in which a turn has begun from this round's model, and goes on."""
        return np.nonzero((state["version"] == round.index)[_distinct(roster, round)[1]])

    def rhythm(self, roster: Roster, round: Round) -> Rhythm:
        assert roster.clock
        seconds, M = roster.clock.turn_seconds(round.counts), len(round.weights)
        at_work = min(round.participants, M * roster.availability.online_share)
        rate = at_work * (np.mean(1 / seconds) if round.participants == M else 1 / seconds.mean())
        size = self.turns_a_round(round.participants)
        return Rhythm(float(size / (rate * (1 - roster.dropout))), False, False)


def _distinct(roster: Roster, round: Round) -> tuple[Round, Ints]:
    """Return the round with one lane for each course that events can take, and each lane's among them."""
    if roster.invites_all(round) and not roster.dropout:
        return replace(round, trials=round.trials[:1]), np.zeros(len(round.trials), int)
    trials, of_lane = np.unique(round.trials, return_inverse=True)
    return replace(round, trials=trials), of_lane


def _with_lost(
    answering: Turns, lost: list[Ints], round: Round, of_lane: Ints, in_time: Any
) -> Turns:
    """Return the turns that are paid for, in no order. Each of `lost` has a client for each course, or −1."""
    if not lost:
        return answering
    by_lane = np.array(lost)[:, of_lane]
    is_lost = (by_lane >= 0) & in_time
    clients = np.concatenate([answering.clients, by_lane[is_lost]])
    lanes = np.concatenate([np.asarray(answering.lanes), np.nonzero(is_lost)[1]])
    return Turns(clients, round.counts_of(clients), round.weights[clients], lanes)


def _obstacle(setting: Setting) -> str | None:
    if setting.is_private:
        return "cannot go with privacy, whose ε counts at most one turn of a client in each round"
    if setting.has_own_sampling:
        return "gives work to an idle client at random, so it cannot go with another way to sample clients"
    if setting.keeps_totals:
        return (
            "cannot go with a method that corrects each client by a sum over all, as SCAFFOLD and FedDyn do, "
            "since that sum must keep in step with the model. Use a deadline"
        )
    if setting.messages_outlast_round:
        return "cannot go with ef21, whose server counts every client in every update. Use ef"
    if setting.averages_output:
        return (
            "has no order of iterates to average, since turns overlap. Use the last output, or best"
        )
    return None
