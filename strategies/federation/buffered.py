"""The server's side of a round in which each turn began from a model of its own.

A turn is computed when its message is due, from what its client downloaded. So no work is done
that the run never gets to see, and a client's state changes only as its turn ends.
"""

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from clients.protocol.replies import Update
from clients.protocol.requests import Train
from clients.protocol.turns import Turns
from clients.support import streams
from clients.support.arrays import Arrays, Floats, Ints, rows_of
from strategies.aggregators.inbox import Inbox
from strategies.federation.costs import Costs
from strategies.federation.server import Asked, Server, ServerState
from strategies.schedulers.buffer import Buffer

_ANOTHER_TRIAL = 0x9E3779B9
"""What is added to the trial's number for a client's further turn in a round, which needs other samples."""


@dataclass(frozen=True)
class AskedStale(Asked):
    """A round whose request has a lane for each turn."""

    by_lane: Asked
    """The round as if all its turns began from the present model."""


class BufferedServer(Server):
    def ask(self, state: ServerState, index: int, absent: tuple[int, ...] = ()) -> Asked:
        asked = super().ask(state, index, absent)
        request, attendance = asked.request, asked.attendance
        turns, lanes = request.turns, np.asarray(request.turns.lanes)
        now = _download(request)
        then, stale = rows_of(now, lanes), np.flatnonzero(attendance.staleness)
        for name, held in state.downloads.items():
            then[name][stale] = held[lanes[stale], attendance.places[stale]]
        repeats, samples, steps = _repeats(turns), request.samples.at(lanes), request.steps
        values = {
            n: v[lanes] if isinstance(v, np.ndarray) else v for n, v in self.recipe.values.items()
        }
        stale_request = Train(
            self.algorithm.at(lanes),
            replace(self.recipe, values=values),
            then["x"],
            then.get("buffers"),
            {name: then[f"shared.{name}"] for name in request.shared},
            request.state,
            Turns(turns.clients, turns.counts, np.ones(len(turns)), np.arange(len(turns))),
            replace(samples, trials=(samples.trials + repeats * _ANOTHER_TRIAL) & streams.WORD),
            replace(steps, base=steps.base[lanes], scale=then["factor"] / steps.factors()[0]),
            replace(request.wanted, summed=True, losses=False),
            repeats if request.state and repeats.any() else None,
        )
        return AskedStale(asked.round, stale_request, attendance, asked)

    def update(self, state: ServerState, asked: Asked, reply: Update) -> Costs:
        asked = cast(AskedStale, asked).by_lane
        turns, lanes = asked.request.turns, len(asked.request.x)
        scheduler = cast(Buffer, self.algorithm.round_scheduler)
        own, places = scheduler.downloads(self.roster, asked.round, asked.attendance.state)
        for name, values in _download(asked.request).items():
            if name not in state.downloads:
                state.downloads[name] = np.zeros(
                    (lanes, self.first.participants, *values.shape[1:])
                )
            state.downloads[name][own, places] = values[own]
        records = {
            n: _sums(turns, 1.0, v, lanes) for n, v in reply.records.items() if n == "buffers"
        }
        sums, messages = Arrays(), reply.sums
        if asked.request.wanted.summed:
            discount = asked.attendance.discount
            sums, messages = {n: _sums(turns, discount, v, lanes) for n, v in messages.items()}, {}
        samples, gradients = (
            turns.totals(np.broadcast_to(each, (len(turns), 1))[:, 0], lanes)
            for each in (reply.samples, reply.gradients)
        )
        whole = Update(sums, messages, reply.state, records, samples, 0.0, gradients)
        return super().update(state, asked, whole)

    def admit(self, state: ServerState, asked: Asked, reply: Update) -> Inbox:
        inbox, discount = super().admit(state, asked, reply), asked.attendance.discount[:, None]
        if inbox.summed:
            return inbox
        return replace(inbox, messages={name: discount * v for name, v in inbox.messages.items()})

    def keep_client_state(self, state: ServerState, asked: Asked, changes: Arrays) -> None:
        turns = asked.request.turns
        if changes:
            last = np.append(_repeats(turns)[1:] == 0, True)
            state.clients.store(turns.take(last), {}, rows_of(changes, last), asked.round.weights)


def _download(request: Train) -> dict[str, Floats]:
    """Return all that a turn which begins now gets from the server, with the schedule's factor."""
    steps = request.steps
    scale: Any = np.ones(len(request.x)) if steps.scale is None else steps.scale
    found = {"x": request.x, "factor": scale * steps.factors()[0]}
    found |= {} if request.buffers is None else {"buffers": request.buffers}
    return found | {f"shared.{name}": values for name, values in request.shared.items()}


def _sums(turns: Turns, factors: Any, values: Floats, lanes: int) -> Floats:
    """Return each lane's weighted sum of its turns' rows, in one pass through them."""
    from scipy.sparse import csc_array  # slow to import

    columns = turns.weights * factors, turns.lanes, np.arange(len(turns) + 1)
    return csc_array(columns, shape=(lanes, len(turns))) @ values


def _repeats(turns: Turns) -> Ints:
    """Return for each turn how many of its client's come before it, in its lane."""
    lanes = np.asarray(turns.lanes)
    pairs = turns.clients * (lanes.max(initial=0) + 1) + lanes
    return np.arange(len(pairs)) - np.searchsorted(pairs, pairs)
