"""The server's side of a round, for every algorithm and runtime.

sample clients → local solver → uploads → aggregator → server optimizer
   (server)        (clients)    (clients)   (server)       (server)
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clients.arrays import Arrays, Floats, checked, read_only, rows_of
from clients.errors import DataError
from clients.parts import checked_changes, split_result
from clients.replies import Update
from clients.requests import Recipe, Samples, Train, TrainingSets
from clients.turns import Turns
from strategies.algorithm import Algorithm, joined, split_like
from strategies.client_states import ClientStates
from strategies.costs import Costs
from strategies.rounds import Round
from strategies.sampling import Uniform


@dataclass
class ServerState:
    """All that changes from round to round."""

    arrays: Arrays
    """Has the model as `x`, and the state of the server's parts."""
    clients: ClientStates
    buffers: Floats | None
    """Has what a model holds besides parameters. They are averaged, and never optimized."""


@dataclass(frozen=True)
class Asked:
    """A round that awaits its reply."""

    round: Round
    request: Train
    invited: Turns
    """Has the turns that are paid for."""


@dataclass(frozen=True)
class Server:
    """Call `ask` and `update` in turn. `first` is round 0, from which the others follow."""

    algorithm: Algorithm
    recipe: Recipe
    first: Round
    output: str = "last"
    itemsize: int = 8
    training_sets: TrainingSets | None = None

    def begin(self, x: Floats, buffers: Floats | None = None) -> ServerState:
        algorithm, x = self.algorithm, read_only(x)
        own = _first_state(x, [algorithm.init, algorithm.aggregator.init, algorithm.server.init])
        first = first_client_state(algorithm, x)
        if missing := set(algorithm.totals) - set(first):
            raise DataError(f"{algorithm.name}.totals names {missing.pop()!r}, which no client has")
        clients = ClientStates.begin(first, len(self.first.weights), len(x), algorithm.totals)
        return ServerState(own | {"x": x}, clients, buffers)

    def ask(self, state: ServerState, index: int) -> Asked:
        algorithm, x = self.algorithm, state.arrays["x"]
        round = replace(self.first, index=index, totals=state.clients.totals)
        invited = (algorithm.sampler or Uniform()).turns(
            round, np.full(len(round.weights), round.H)
        )
        turns, stride = algorithm.allot(invited, round)
        shared = {
            name: checked(values, (len(x), *np.shape(values)[1:2]), f"{algorithm.name}.broadcast")
            for name, values in algorithm.broadcast(state.arrays, round).items()
        }
        request = Train(
            algorithm,
            self.recipe,
            x,
            shared,
            state.clients.of(turns),
            state.buffers,
            Samples(round.stream, round.trials, index * stride, self.training_sets),
            turns,
            round.base_step,
            round.schedule,
            self.output,
            index,
            round.K,
            summed=algorithm.aggregator.traits.fuses,
        )
        return Asked(round, request, invited)

    def update(self, state: ServerState, asked: Asked, reply: Update) -> None:
        """Move the state on by a round. A lane in which no client took a turn stays as it was."""
        algorithm, request, round = self.algorithm, asked.request, asked.round
        if not len(request.turns):
            return
        state.clients.store(request.turns, request.state, reply.state, round.weights)
        before, arrays = state.arrays, dict(state.arrays)
        aggregate = reply.sums or self._combine(request.turns, reply.messages, arrays, round)
        if algorithm.solver.sends_gradient:
            aggregate = {name: round.step * values for name, values in aggregate.items()}
        changes = algorithm.server_update(aggregate, arrays, round)
        state.arrays = arrays | checked_changes(changes, arrays, f"{algorithm.name}.server_update")
        shares = request.turns.totals(request.turns.weights, len(request.x))
        idle: Any = shares == 0
        if idle is not False and idle.any():
            for name, old in before.items():
                state.arrays[name] = np.where(
                    idle.reshape(-1, *[1] * (old.ndim - 1)), old, state.arrays[name]
                )
        if state.buffers is not None:
            state.buffers = np.where(idle, state.buffers, reply.records["buffers"] / shares)

    def spent(self, asked: Asked, reply: Update) -> Costs:
        """Return each lane's costs of the round."""
        request, turns, lanes = asked.request, asked.invited, len(asked.request.x)
        buffers = 0 if request.buffers is None else request.buffers.shape[1] * self.itemsize
        sent, got = (
            sum(math.prod(values.shape[1:]) for values in arrays)
            for arrays in (
                (reply.sums or reply.messages).values(),
                (request.x, *request.shared.values()),
            )
        )
        up = math.ceil(self.algorithm.upload_bytes(sent, self.itemsize)) + buffers if sent else 0
        down, clients = got * self.itemsize + buffers, turns.totals(None, lanes)
        samples, slowest = turns.totals(turns.counts, lanes), turns.largest_count(lanes)
        return Costs(
            samples, clients * up, clients * down, slowest, (clients > 0) * float(up + down)
        )

    def _combine(self, turns: Turns, messages: Arrays, arrays: Arrays, round: Round) -> Arrays:
        """Run the aggregator, and keep its state in `arrays`."""
        vector, lanes = joined(messages), len(round.trials)
        combined = np.zeros((lanes, vector.shape[1]))
        for own, stacked, weights in _by_attendance(turns, vector, lanes):
            aggregator, state = self.algorithm.aggregator.at(own), rows_of(arrays, own)
            what = f"{aggregator.name}.combine"
            result = aggregator.combine(stacked, weights, state, round.at(own))
            result, changes = split_result(result, state, what)
            combined[own] = checked(result, stacked.shape[1:], what)
            for name, values in changes.items():
                arrays[name] = arrays[name].copy()
                arrays[name][own] = values
        return split_like(combined, messages)


def first_client_state(algorithm: Algorithm, x: Floats) -> Arrays:
    inits = [algorithm.init_client, *(part.init for part in (algorithm.solver, *algorithm.uploads))]
    return _first_state(x, inits)


def _first_state(x: Floats, inits: Iterable[Any]) -> Arrays:
    state: Arrays = {}
    for init in inits:
        what = f"{init.__self__.name}.{init.__name__}"
        for name, values in init(x).items():
            if name in state or name == "x":
                raise DataError(f"{what} begins the state {name!r}, which is taken. Rename it.")
            state[name] = checked(values, (len(x), *np.shape(values)[1:]), f"{what}, for {name!r},")
    return state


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
    for count in np.unique(counts[counts > 0]).tolist():
        own = np.flatnonzero(counts == count)
        rows = by_lane[starts[own] + np.arange(count)[:, None]]
        yield own, messages[rows], turns.weights[rows, None]
