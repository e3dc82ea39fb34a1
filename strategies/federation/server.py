"""The server's side of a round, for every algorithm and runtime.

scheduler → local solver → uploads → aggregator → server optimizer
(server)     (clients)    (clients)   (server)       (server)
"""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from clients.protocol.client_states import ClientStates
from clients.protocol.replies import Update
from clients.protocol.requests import Recipe, RowNoise, Samples, Train, TrainingSets, Wanted
from clients.protocol.rounds import Round
from clients.protocol.schedules import Schedule, StepSizes
from clients.support.arrays import Arrays, Floats, checked, read_only, rows_of, split_like
from clients.support.errors import DataError
from clients.support.state import guarded_state
from strategies.aggregators import Aggregator
from strategies.aggregators.inbox import Inbox
from strategies.algorithm import Algorithm
from strategies.federation.costs import Costs, TurnSize
from strategies.federation.faults import Fault, Forged
from strategies.schedulers import Attendance, Roster


@dataclass
class ServerState:
    """All that changes from round to round."""

    arrays: Arrays
    """The model as `x`, and the state of the algorithm and of the server's parts."""
    buffers: Floats | None
    """What a model holds besides parameters. They are averaged, and never optimized."""
    clients: ClientStates
    """The clients' own state, which goes to them with each request."""
    kept: ClientStates
    """What the aggregator keeps about each client."""
    scheduler: Arrays = field(default_factory=dict)
    downloads: Arrays = field(default_factory=dict)
    """What each turn that outlasts its round began from, as [lanes, clients at work, ...]."""


@dataclass(frozen=True)
class Asked:
    """A round that awaits its reply."""

    round: Round
    request: Train
    attendance: Attendance


@dataclass(frozen=True)
class Server:
    """An algorithm's rounds. Call `begin`, and then `ask` and `update` in turn."""

    algorithm: Algorithm
    recipe: Recipe
    first: Round
    """Round 0, from which the others follow."""
    roster: Roster
    fault: Fault | None = None
    output: str = "last"
    itemsize: int = 8
    training_sets: TrainingSets | None = None
    shuffled: bool = False
    """Whether clients go through their rows in epochs."""
    privacy: RowNoise | None = None

    @cached_property
    def aggregator(self) -> Aggregator:
        """All that lies between the clients' messages and the server's optimizer."""
        honest = self.algorithm.aggregation
        return Forged(inner=honest, fault=self.fault) if self.fault else honest

    def begin(self, x: Floats, buffers: Floats | None = None) -> ServerState:
        """Return the state before the first round, given each lane's first model."""
        algorithm, x, M = self.algorithm, read_only(x), len(self.first.weights)
        arrays, first = algorithm.first_server_state(x), algorithm.first_client_state(x, buffers)
        if missing := set(algorithm.totals) - set(first):
            raise DataError(f"{algorithm.name}.totals names {missing.pop()!r}, which no client has")
        clients = ClientStates.begin(first, M, len(x), algorithm.totals)
        kept = ClientStates.begin(self.aggregator.init_kept(algorithm.like_message(x)), M, len(x))
        scheduler = algorithm.round_scheduler.begin(self.roster, self.first)
        return ServerState(arrays, buffers, clients, kept, scheduler)

    def ask(self, state: ServerState, index: int, absent: tuple[int, ...] = ()) -> Asked:
        """Return round number `index`, with the request for its clients."""
        algorithm, x = self.algorithm, state.arrays["x"]
        round = replace(self.first, index=index, totals=state.clients.totals, absent=absent)
        if self.roster.clock and self.roster.clock.end < math.inf:
            round = round.at_share_of_time(state.scheduler["now"][:, 0] / self.roster.clock.end)
        attendance = self.attendance(round, state)
        turns, stride = algorithm.allot(attendance.answering, round, round.most_samples)
        if self.roster.present_stand_for_all:
            round = replace(round, stand_ins=turns)
        shared = {
            name: checked(values, (len(x), *np.shape(values)[1:2]), f"{algorithm.name}.broadcast")
            for name, values in algorithm.broadcast(guarded_state(state.arrays), round).items()
        }
        work = round.work if self.shuffled else None
        request = Train(
            algorithm,
            self.recipe,
            x,
            state.buffers,
            shared,
            state.clients.of(turns),
            turns,
            Samples(
                round.sample_stream,
                round.trials,
                index * stride,
                self.training_sets,
                work,
                None,
                self.privacy,
            ),
            round.steps,
            Wanted(
                self.aggregator.sums_suffice(turns.lanes is None), self.output, round.work is None
            ),
        )
        return Asked(round, request, attendance)

    def ask_for_own_models(self, x: Floats, buffers: Floats | None, clients: Arrays) -> Train:
        """Return a turn for each client in the first lanes, in which it makes its own model of x."""
        round, lanes = self.first, slice(len(x))
        turns, count = round.everyone, self.algorithm.personal.final_samples
        privacy = self.privacy and replace(self.privacy, means=0, passes=min(count, 1))
        if count:
            turns = replace(turns, counts=np.full(len(turns), count))
        return Train(
            self.algorithm,
            self.recipe,
            x,
            buffers,
            {},
            clients,
            turns,
            Samples(round.stream, round.trials, round.K * round.most_samples, privacy=privacy).at(
                lanes
            ),
            StepSizes(round.base_step[lanes], Schedule(), round.K, round.K),
            Wanted(summed=False),
        )

    def update(self, state: ServerState, asked: Asked, reply: Update) -> Costs:
        """Move the state on by a round, and return each lane's costs of it.

        A lane that lacks heavy clients goes part of the way, and so does its optimizer's state:
        a smaller aggregate alone would leave momentum undamped, and a sound step could diverge.
        """
        inbox, round, aggregator = self.admit(state, asked, reply), asked.round, self.aggregator
        if np.count_nonzero(pace := aggregator.paced(asked.attendance.pace)):
            aggregate, changes = aggregator.combine_inbox(inbox, state.arrays, round)
            moved = self.algorithm.state_after(
                split_like(aggregate, inbox.messages), state.arrays | changes, round
            )
            state.arrays = {n: _part_way(old, moved[n], pace) for n, old in state.arrays.items()}
        return self.close(state, asked, reply, inbox)

    def attendance(self, round: Round, state: ServerState) -> Attendance:
        return self.algorithm.round_scheduler.attendance(self.roster, round, state.scheduler)

    def admit(self, state: ServerState, asked: Asked, reply: Update) -> Inbox:
        """Return a reply's messages as the server takes them. Keep its clients' state and its buffers."""
        request, round = asked.request, asked.round
        inbox = self.aggregator.admit_inbox(Inbox.of(request, reply, state.kept), round)
        self.keep_client_state(state, asked, inbox.client_changes)
        state.buffers = _averaged_buffers(asked, reply)
        return inbox

    def keep_client_state(self, state: ServerState, asked: Asked, changes: Arrays) -> None:
        state.clients.store(asked.request.turns, asked.request.state, changes, asked.round.weights)

    def numbers_sent(self, request: Train, messages: Arrays) -> TurnSize:
        """Return the size of one turn of the request, whose message is like these."""
        personal = self.algorithm.personal
        buffers = (
            0 if request.buffers is None else request.buffers.shape[1] - personal.unsent_buffers
        )
        up, down = (
            sum(
                math.prod(v.shape[1:]) for v in personal.sent_part(rows_of(each, slice(0))).values()
            )
            for each in (messages, request.shared | {"": request.x})
        )
        return TurnSize(up, down, buffers)

    def close(self, state: ServerState, asked: Asked, reply: Update, inbox: Inbox) -> Costs:
        """Move the clock on, and return each lane's costs of the round."""
        attendance, lanes, clock = asked.attendance, len(asked.request.x), self.roster.clock
        invited, answering = attendance.invited, attendance.answering
        up, down = self.numbers_sent(asked.request, inbox.messages).bytes(
            self.algorithm, self.itemsize
        )
        lost, wasted = attendance.lost
        served, heard = invited.totals(None, lanes) + lost, answering.totals(None, lanes)
        if answering is not invited:
            wasted = invited.totals(invited.counts, lanes) - answering.totals(
                answering.counts, lanes
            )
        samples = reply.samples + wasted
        a_sample = np.maximum(reply.gradients, 1) / np.maximum(reply.samples, 1)
        seconds: Any = 0.0
        if attendance.state:
            seconds = attendance.in_time * (attendance.state["now"] - state.scheduler["now"])
            state.scheduler = attendance.state
        elif clock:
            allowed = np.maximum(invited.largest(invited.counts, lanes), 1)
            used = np.where(heard < served, 1, np.minimum(reply.most_samples / allowed, 1))
            link = (served > 0) * float(down) + (heard > 0) * float(up)
            seconds = clock.billed(invited, lanes, used * a_sample, link)  # a solver may stop early
        is_stale = attendance.places is not None
        return Costs(
            *(samples, heard * up, served * down, seconds, inbox.discarded),
            gradients=np.rint(a_sample * samples),
            rounds=1.0 * attendance.in_time,
            wasted=wasted,
            messages=heard,
            staleness=answering.totals(attendance.staleness, lanes) if is_stale else 0.0,
        )


def _averaged_buffers(asked: Asked, reply: Update) -> Floats | None:
    """Return the model's buffers after the round: the answering clients' mean, as far as it counts."""
    request = asked.request
    if request.buffers is None or "buffers" not in reply.records:
        return request.buffers
    mean = reply.records["buffers"] / request.turns.totals(request.turns.weights, len(request.x))
    return _part_way(request.buffers, mean, asked.attendance.presence)


def _part_way(old: Floats, new: Floats, share: Any) -> Floats:
    """Return the point that lies each lane's share of the way from `old` to `new`."""
    if not np.count_nonzero(share != 1):  # on a plain number, far quicker than `all`
        return new
    share = np.reshape(share, (-1, *[1] * (old.ndim - 1)))
    return np.where(share == 1, new, np.where(share == 0, old, old + share * (new - old)))
