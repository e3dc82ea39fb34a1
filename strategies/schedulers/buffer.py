"""Asynchronous rounds."""

from dataclasses import replace
from typing import Any

import numpy as np

from clients import kernels
from clients.protocol.rounds import Round
from clients.protocol.turns import Turns
from clients.support import streams
from clients.support.arrays import Arrays, Ints
from clients.support.keys import key
from clients.support.sections import KeyFault
from clients.support.setting import Setting
from strategies.schedulers.base import Attendance, Rhythm, Roster, Scheduler
from strategies.schedulers.clock import AN_INSTANT

_USUAL_SIZE = 10


class Buffer(Scheduler, added_by="buffer", linear=True, deterministic=True):
    """Nobody waits. When B messages are there, the server takes G = (M/B)·Σ wᵢ(1 + τ)^−staleness·uᵢ.

    B is `buffer`, and τ counts the server's updates since that client's download. From Nguyen et
    al., "Federated Learning with Buffered Asynchronous Aggregation".
    """

    buffer: int | None = key(None, ge=1, le=10**9)
    staleness: float = key(0.5, ge=0, le=100, tune=(0, 1), off=0)
    """It is tuned with the step, since a discount biases the model toward whoever is never stale."""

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
        zeros = np.zeros((len(_distinct(roster, round)[0].trials), round.participants), np.int64)
        places = kernels.timeline.Places(zeros - 1, zeros + 0.0, zeros - 1, zeros > 0, zeros)
        return places._asdict() | {"now": np.zeros((len(round.trials), 1))}

    def attendance(self, roster: Roster, round: Round, state: Arrays) -> Attendance:
        (shared, of_lane), size = _distinct(roster, round), self.turns_a_round(round.participants)
        places, buffers, in_time = _events(roster, shared, state, size)
        in_time = in_time[of_lane, None]
        lanes = np.flatnonzero(in_time)
        clients, where, versions = buffers.arrived[:, of_lane[lanes]].reshape(3, -1)
        order = np.argsort(clients, kind="stable")
        clients, staleness = clients[order], round.index - versions[order]
        weights = len(round.weights) / size * round.weights[clients]
        turns = Turns(clients, round.counts[clients], weights, np.repeat(lanes, size)[order])
        return Attendance(
            turns,
            turns,
            presence=in_time.astype(float),
            pace=in_time.astype(float),
            state=places._asdict() | {"now": buffers.now[of_lane, None]},
            in_time=in_time,
            staleness=staleness,
            discount=(1.0 + staleness)
            ** -np.broadcast_to(self.staleness, in_time.shape)[turns.lanes, 0],
            places=where[order],
            lost=buffers.lost[:, of_lane, None] * in_time,
        )

    def downloads(self, roster: Roster, round: Round, state: Arrays) -> tuple[Ints, ...]:
        """Return the lanes and places in which a turn has begun from this round's model, and goes on."""
        return np.nonzero((state["version"] == round.index)[_distinct(roster, round)[1]])

    def rhythm(self, roster: Roster, round: Round) -> Rhythm:
        clock, counts, at_work = roster.clock, round.counts, round.participants
        assert clock
        seconds, size, M = clock.turn_seconds(counts), self.turns_a_round(at_work), len(counts)
        # Where a random idle client follows each turn, the fast get no more turns than the slow.
        rates = 1 / seconds if at_work == M else np.full(M, 1 / seconds.mean())
        paid = size / (1 - roster.dropout)
        work = paid / at_work * np.average(counts, weights=rates) / counts.mean()
        length = paid / (min(at_work, M * roster.availability.online_share) * rates.mean())
        # The first update takes longer than later ones, and may not come in time.
        if np.floor(clock.end * AN_INSTANT / seconds).sum() < size:
            length = max(length, 1.01 * clock.end)
        return Rhythm(float(length), False, False, float(work))


def _distinct(roster: Roster, round: Round) -> tuple[Round, Ints]:
    """Return the round with one lane for each course that events can take, and each lane's among them."""
    if roster.invites_all(round) and not roster.dropout:
        return replace(round, trials=round.trials[:1]), np.zeros(len(round.trials), int)
    trials, of_lane = np.unique(round.trials, return_inverse=True)
    return replace(round, trials=trials), of_lane


def _events(roster: Roster, round: Round, state: Arrays, size: int) -> tuple[Any, Any, Any]:
    """Return the places after each lane's next update, its buffer, and whether that came in time."""
    timeline, clock, lanes, counts = kernels.timeline, roster.clock, len(round.trials), round.counts
    assert clock
    places = timeline.Places(*(state[name].copy() for name in timeline.Places._fields))
    clients = timeline.Clients(
        clock.turn_seconds(counts),
        counts,
        float(roster.dropout),
        streams.stream_key(round.stream, "buffer"),
        roster.spells(round),
        np.zeros(len(counts), bool),
    )
    buffers = timeline.Buffers(
        np.zeros((3, lanes, size), np.int64), np.zeros(lanes), np.zeros((2, lanes))
    )
    end = clock.end * AN_INSTANT
    timeline.fill_buffers(places, clients, buffers, round.index, end, AN_INSTANT)
    return places, buffers, buffers.now <= end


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
