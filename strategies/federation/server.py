"""The server's side of a round, for every algorithm and runtime.

sample clients → local solver → uploads → aggregator → server optimizer
   (server)        (clients)    (clients)   (server)       (server)
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from clients.cohorts.training import chunks
from clients.protocol.replies import Update
from clients.protocol.requests import Recipe, Samples, Train, TrainingSets, Wanted
from clients.protocol.rounds import Round
from clients.protocol.turns import Turns
from clients.support.arrays import Arrays, Floats, Ints, checked, read_only, rows_of
from clients.support.errors import DataError
from clients.support.state import call_part, checked_changes, named
from strategies.algorithm import Algorithm, joined, split_like
from strategies.federation.client_states import ClientStates
from strategies.federation.costs import Costs
from strategies.federation.faults import Fault
from strategies.samplers.sampling import (
    Attendance,
    ClientSampler,
    Proportional,
    Uniform,
    attendance,
)


@dataclass
class ServerState:
    """All that changes from round to round."""

    arrays: Arrays
    """Has the model as `x`, and the state of the server's parts."""
    clients: ClientStates
    buffers: Floats | None
    """Has what a model holds besides parameters. They are averaged, and never optimized."""
    standing: ClientStates
    """Has each client's last message, where that counts in its absence."""


@dataclass(frozen=True)
class Asked:
    """A round that awaits its reply."""

    round: Round
    request: Train
    attendance: Attendance


@dataclass(frozen=True)
class Conditions:
    """How the federation behaves, whatever the algorithm."""

    sampler: ClientSampler = field(default_factory=Proportional)
    counts: Ints | None = None
    """Has each client's samples in a round, where they are not all H."""
    dropout: float = 0.0
    fault: Fault | None = None
    shuffled: bool = False
    """Says that clients go through their rows in epochs."""

    @property
    def leans(self) -> bool:
        """Whether those who take part in a round stand for all, which favours small clients."""
        return isinstance(self.sampler, Uniform)


@dataclass(frozen=True)
class Server:
    """Call `ask` and `update` in turn. `first` is round 0, from which the others follow."""

    algorithm: Algorithm
    recipe: Recipe
    first: Round
    output: str = "last"
    itemsize: int = 8
    training_sets: TrainingSets | None = None
    conditions: Conditions = field(default_factory=Conditions)

    def begin(self, x: Floats, buffers: Floats | None = None) -> ServerState:
        algorithm, x = self.algorithm, read_only(x)
        first = algorithm.first_client_state(x)
        if missing := set(algorithm.totals) - set(first):
            raise DataError(f"{algorithm.name}.totals names {missing.pop()!r}, which no client has")
        clients = ClientStates.begin(first, len(self.first.weights), len(x), algorithm.totals)
        standing = {"message": np.zeros_like(algorithm.like_message(x))} if algorithm.stands else {}
        return ServerState(
            algorithm.first_server_state(x),
            clients,
            buffers,
            ClientStates.begin(standing, len(self.first.weights), len(x), ()),
        )

    def ask(self, state: ServerState, index: int) -> Asked:
        algorithm, x = self.algorithm, state.arrays["x"]
        round = replace(self.first, index=index, totals=state.clients.totals)
        conditions, sampler = self.conditions, algorithm.sampler or self.conditions.sampler
        counts = (
            np.full(len(round.weights), round.H) if conditions.counts is None else conditions.counts
        )
        present = attendance(sampler, round, counts, conditions.dropout, conditions.leans)
        turns, stride = algorithm.allot(
            present.answering, round, round.H if conditions.counts is None else int(counts.max())
        )
        absent = algorithm.stands and turns.lanes is not None
        shared = {
            name: checked(values, (len(x), *np.shape(values)[1:2]), f"{algorithm.name}.broadcast")
            for name, values in algorithm.broadcast(state.arrays, round).items()
        }
        work = conditions.counts if conditions.shuffled else None
        request = Train(
            algorithm,
            self.recipe,
            x,
            state.buffers,
            shared,
            state.clients.of(turns),
            turns,
            Samples(round.stream, round.trials, index * stride, self.training_sets, work),
            round.steps,
            Wanted(
                algorithm.aggregator.traits.fuses and not (conditions.fault or absent),
                self.output,
                conditions.counts is None,
            ),
        )
        return Asked(round, request, present)

    def update(self, state: ServerState, asked: Asked, reply: Update) -> Costs:
        """Move the state on by a round, and return each lane's costs of it.

        A lane in which no client took a turn stays as it was, unless the aggregator acts even then.
        One that lacks heavy clients goes part of the way, and so does its optimizer's state:
        a smaller aggregate alone would leave momentum undamped, and a sound step could diverge.
        """
        algorithm, request, round = self.algorithm, asked.request, asked.round
        costs = self._spent(asked, reply)
        if not (len(request.turns) or algorithm.aggregator.acts_when_empty):
            return costs
        shares = request.turns.totals(request.turns.weights, len(request.x))
        before, arrays = state.arrays, dict(state.arrays)
        aggregate = dict(reply.sums)
        if not reply.sums:
            aggregate, discarded = self._aggregate(state, arrays, asked, reply)
            costs = replace(costs, discarded=discarded)
        state.clients.store(request.turns, request.state, reply.state, round.weights)
        side = {name: aggregate.pop(name) / shares for name in algorithm.side_messages}
        counts = self.conditions.counts
        if counts is not None and request.turns.lanes is not None and not self.conditions.leans:
            side |= algorithm.side_means(round, counts)
        if algorithm._server_clip:
            aggregate = split_like(algorithm._server_clip.apply(joined(aggregate)), aggregate)
        if algorithm.solver.sends_gradient:
            aggregate = {name: round.step * values for name, values in aggregate.items()}
        changes = algorithm.server_update(aggregate | side, arrays, round)
        state.arrays = arrays | checked_changes(changes, arrays, algorithm.server_update)
        idle: Any = shares == 0
        if not algorithm.aggregator.acts_when_empty:
            pace = np.where(idle, 0.0, asked.attendance.pace)
            if (pace != 1).any():
                state.arrays |= {
                    n: _part_way(old, state.arrays[n], pace) for n, old in before.items()
                }
        if "buffers" in reply.records and state.buffers is not None:
            presence = np.where(idle, 0.0, asked.attendance.presence)
            state.buffers = _part_way(state.buffers, reply.records["buffers"] / shares, presence)
        return costs

    def _aggregate(
        self, state: ServerState, arrays: Arrays, asked: Asked, reply: Update
    ) -> tuple[Arrays, Any]:
        """Return the aggregate of single messages, and how many of them each lane discarded."""
        algorithm, request, round, lanes = (
            self.algorithm,
            asked.request,
            asked.round,
            len(asked.request.x),
        )
        turns, listed = request.turns, request.turns.listed(lanes)
        messages = dict(reply.messages) or dict.fromkeys(algorithm.solver.sends, request.x[:0])
        side = {
            name: np.zeros((lanes, messages[name].shape[1])) for name in algorithm.side_messages
        }
        for name, total in side.items():
            listed.add_weighted(total, messages.pop(name))
        vector, discarded = joined(messages), 0.0
        if fault := self.conditions.fault:
            vector = fault.forge(vector, listed, round)
        if algorithm.aggregator.screens and not np.isfinite(vector).all():
            broken: Any = ~np.isfinite(vector).all(axis=1)
            vector, discarded = np.where(broken[:, None], 0, vector), listed.totals(broken, lanes)
        if fault and algorithm.overrides("remember"):  # both ends keep what was really sent
            for rows, seen, own, client in chunks(None, request):
                for name, values in seen.remember(
                    rows_of(split_like(vector, messages), rows), own, client
                ).items():
                    reply.state[name][rows] = values
        if algorithm.stands and turns.lanes is not None:
            state.standing.store(turns, {}, {"message": vector}, round.weights)
            turns = Turns(
                np.arange(len(round.weights)), np.zeros(len(round.weights), np.int64), round.weights
            )
            vector = state.standing.of(turns)["message"]
        return split_like(self._combine(turns, vector, arrays, round), messages) | side, discarded

    def _combine(self, turns: Turns, vector: Floats, arrays: Arrays, round: Round) -> Floats:
        """Run the aggregator, and keep its state in `arrays`."""
        combined = np.zeros((len(round.trials), vector.shape[1]))
        for own, stacked, weights in _by_attendance(turns, vector, len(combined)):
            aggregator, state = self.algorithm.aggregator.at(own), rows_of(arrays, own)
            if not (len(stacked) or aggregator.acts_when_empty):
                continue
            result, changes = call_part(
                "aggregator.",
                aggregator.combine,
                stacked,
                weights,
                state=state,
                context=round.at(own),
            )
            combined[own] = checked(result, stacked.shape[1:], named(aggregator.combine))
            for name, values in changes.items():
                arrays[name] = arrays[name].copy()
                arrays[name][own] = values
        return combined

    def _spent(self, asked: Asked, reply: Update) -> Costs:
        algorithm, request, invited, lanes = (
            self.algorithm,
            asked.request,
            asked.attendance.invited,
            len(asked.request.x),
        )
        answering = asked.attendance.answering
        widths = {name: values.shape[1] for name, values in (reply.sums or reply.messages).items()}
        buffers = 0 if request.buffers is None else request.buffers.shape[1]
        as_they_are = buffers + sum(widths.pop(name, 0) for name in algorithm.side_messages)
        up = math.ceil(algorithm.upload_bytes(sum(widths.values()), self.itemsize)) if widths else 0
        up += as_they_are * self.itemsize
        down = (
            buffers + sum(values[0].size for values in (request.x, *request.shared.values()))
        ) * self.itemsize
        served, heard = invited.totals(None, lanes), answering.totals(None, lanes)
        samples, allowed = reply.samples, invited.largest_count(lanes)  # a solver may stop early
        slowest = np.minimum(allowed, reply.most_samples)
        if answering is not invited:
            # A client that drops out is waited for, and billed in full.
            answered = answering.totals(answering.counts, lanes)
            samples = samples + invited.totals(invited.counts, lanes) - answered
            slowest = np.where(heard < served, allowed, slowest)
        link = (served > 0) * float(down) + (heard > 0) * float(up)
        return Costs(samples, heard * up, served * down, slowest, link)


def _part_way(old: Floats, new: Floats, share: Any) -> Floats:
    """Return the point that lies each lane's share of the way from `old` to `new`."""
    share = share.reshape(-1, *[1] * (old.ndim - 1))
    return np.where(share == 1, new, np.where(share == 0, old, old + share * (new - old)))


def _by_attendance(
    turns: Turns, messages: Floats, lanes: int
) -> Iterator[tuple[Any, Floats, Floats]]:
    """Yield lanes that have equally many clients, with their messages and weights stacked by client."""
    if turns.lanes is None:
        weights = np.broadcast_to(turns.weights[:, None, None], (len(turns), lanes, 1))
        yield slice(None), messages.reshape(len(turns), lanes, -1), weights
        return
    counts, by_lane = (
        np.bincount(turns.lanes, minlength=lanes),
        np.argsort(turns.lanes, kind="stable"),
    )
    starts = np.cumsum(counts) - counts
    for count in np.unique(counts).tolist():
        own = np.flatnonzero(counts == count)
        rows = by_lane[starts[own] + np.arange(count)[:, None]]
        yield own, messages[rows], turns.weights[rows, None]
