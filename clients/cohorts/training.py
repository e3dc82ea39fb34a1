"""Running an algorithm's client parts on a cohort's turns."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from clients.protocol.calls import Gradients
from clients.protocol.replies import Update
from clients.protocol.requests import Train
from clients.protocol.turns import Turns
from clients.solvers.client import Client
from clients.support.arrays import Arrays, Ints, read_only, rows_of

VALUES_A_CHUNK = 2**16
"""The most numbers in each array that a part gets, so that it stays in the cache."""
_MOST_STEPS_A_CHUNK = 2**22


def train(cohort: Gradients, request: Train, values_a_chunk: int) -> Update:
    """Return the outcome of the request's turns, which must all be this cohort's."""
    if request.repeats is not None:
        return _one_after_another(cohort, request, values_a_chunk)
    fuses = (
        request.wanted.summed and request.algorithm.fuses and request.samples.client_trials is None
    )
    if fuses and cohort.has_kernel(request):
        return _fused(cohort, request)
    update, turns = Update(), request.turns.listed(len(request.x))

    def add(totals: Arrays, own: Turns, arrays: Arrays) -> None:
        for name, values in arrays.items():
            if name not in totals:
                totals[name] = np.zeros((len(request.x), values.shape[1]))
            own.add_weighted(totals[name], values)

    spent = np.zeros((2, len(turns)), np.int64)
    for rows, algorithm, state, client in chunks(cohort, request, values_a_chunk):
        message, changes = algorithm.take_turns(state, client)
        own, spent[:, rows] = turns.take(rows), client.spent()
        add(update.records, own, client.records)
        if request.wanted.summed:
            add(update.sums, own, message)
        for name, values in () if request.wanted.summed else message.items():
            if name not in update.messages:
                update.messages[name] = np.empty((len(turns), values.shape[1]))
            update.messages[name][rows] = values
        for name in request.state:
            if name not in update.state:
                update.state[name] = np.empty_like(request.state[name])
            update.state[name][rows] = changes.get(name, state[name])
    return _billed(update, turns, spent, len(request.x))


def _one_after_another(cohort: Gradients, request: Train, values_a_chunk: int) -> Update:
    """Return the outcome of turns of which some begin from the state that the one before has left."""
    assert request.repeats is not None
    repeats, updates = request.repeats[request.turns.lanes], [Update()]
    state = {name: values.copy() for name, values in request.state.items()}
    for repeat in range(repeats.max(initial=-1) + 1):
        rows = np.flatnonzero(repeats == repeat)
        before = rows_of(state, rows - bool(repeat))
        some = replace(request, turns=request.turns.take(rows), state=before, repeats=None)
        updates.append(train(cohort, some, values_a_chunk))
        for name, values in updates[-1].state.items():
            state[name][rows] = values
    return replace(Update.merge(updates), state=state)


def _billed(update: Update, turns: Turns, spent: Ints, lanes: int) -> Update:
    update.samples, update.gradients = (turns.totals(counts, lanes) for counts in spent)
    update.most_samples = turns.largest(spent[0], lanes)
    return update


def chunks(
    cohort: Any, request: Train, values: int = VALUES_A_CHUNK
) -> Iterator[tuple[Any, Any, Arrays, Client]]:
    """Yield some of the listed turns at a time, each turn as a lane of its own.

    With them come the algorithm as they see it, their state and their `Client`.
    """
    turns, algorithm = request.turns.listed(len(request.x)), request.algorithm
    assert turns.lanes is not None
    for rows in _chunk_rows(turns, request, values):
        lanes = turns.lanes[rows]
        alone = Turns(
            turns.clients[rows], turns.counts[rows], np.ones(len(lanes)), np.arange(len(lanes))
        )
        state = {name: read_only(values[rows]) for name, values in request.state.items()}
        yield rows, algorithm.at(lanes), state, Client(cohort, request, alone, lanes)


def _chunk_rows(turns: Turns, request: Train, values: int) -> Iterator[Any]:
    for rows, count in _equal_work(turns, request.algorithm):
        size = max(min(values // request.x.shape[1], _MOST_STEPS_A_CHUNK // count), 1)
        size -= size % 32 * (size > 32)  # a kernel takes up to 32 turns at a time
        for start in range(0, len(turns) if rows is None else len(rows), size):
            yield slice(start, start + size) if rows is None else rows[start : start + size]


def _equal_work(turns: Turns, algorithm: Any) -> Iterator[tuple[Any, int]]:
    """Yield the turns that take each number of steps. None stands for all the turns."""
    if not len(turns):
        return
    may_step = algorithm.personal.further_passes or algorithm.overrides("client_update")
    if algorithm.solver.sends_gradient and algorithm.solver.traits.fuses and not may_step:
        yield None, 1
    elif turns.counts.min() == turns.counts.max():
        yield None, int(turns.counts[0])
    else:
        for count in np.unique(turns.counts).tolist():
            yield np.flatnonzero(turns.counts == count), count


def _fused(cohort: Gradients, request: Train) -> Update:
    """Let the kernels sum over the clients, so that no single message is ever held."""
    updates = []
    for rows, _ in _equal_work(request.turns, request.algorithm):
        turns = request.turns if rows is None else request.turns.take(rows)
        client = Client(cohort, request, turns, slice(None))
        update = Update(request.algorithm.take_turns({}, client)[0], records=client.records)
        updates.append(_billed(update, turns, client.spent(), len(request.x)))
    return updates[0] if len(updates) == 1 else Update.merge(updates or [Update()])
