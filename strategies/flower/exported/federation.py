"""An algorithm's server, for nodes that come and go and tell their sizes only as they reply."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from clients.cohorts.training import chunks
from clients.protocol.client_states import ClientStates
from clients.protocol.replies import Update
from clients.protocol.requests import Train
from clients.protocol.turns import Turns
from clients.support.arrays import Arrays, Floats, Ints
from clients.support.errors import DataError
from strategies.algorithm import UPDATE
from strategies.federation.server import Asked, Server
from strategies.schedulers import Attendance

_MOST_MISSES = 10
"""A node that fails so many turns in a row counts as gone, or its last variate would bias all later rounds."""


class OpenFederation:
    """Call `ask` and `update` in turn. The connected nodes are the clients, in the order of their ids.

    Nodes keep their own state. Of what the algorithm names in `totals`, the server keeps a copy, so
    that the totals stay right when a node joins, leaves or restarts.

    Attributes:
        last_counted: The last round in which each node's reply was taken.
    """

    def __init__(self, server: Server, x: Floats) -> None:
        self.server, self.state, self.nodes = server, server.begin(x), list[int]()
        self.sizes, self.last_counted = dict[int, float](), dict[int, int]()
        self._misses = Counter[int]()
        first = self.state.clients.rows
        self._first_copied = {name: first[name] for name in server.algorithm.totals}
        self._first_kept = self.state.kept.rows

    def ask(self, nodes: list[int], participants: int, index: int, sent: Floats) -> Asked:
        """Return a round with so many of these nodes, each drawn with a chance that follows its size.

        `sent` is the model as they will get it, in the precision of its arrays.
        """
        if nodes != self.nodes:
            self._regroup(nodes)
        sizes = self._sizes(nodes)
        sizes[sizes == 0] = sizes.mean() or 1  # it may have rows by now
        first = replace(
            self.server.first,
            weights=sizes / sizes.sum(),
            participants=participants,
            participation=participants / len(nodes),
        )
        self._sizes_drawn_by, self.server = sizes, replace(self.server, first=first)
        self._asked, self._sent = self.server.ask(self.state, index), sent
        return self._asked

    def update(
        self, sizes: dict[int, float], models: Floats, is_buffer: NDArray[np.bool_], anew: list[int]
    ) -> Floats:
        """Move the model, given the size of each node that has answered and the model that it reached.

        Those that began `anew` had no state, or had lost it. It returns the weight that each node got.
        """
        asked, turns, algorithm = self._asked, self._answering(sizes), self.server.algorithm
        anew = anew + self._newly_gone(sizes)
        if anew or not sizes.items() <= self.sizes.items():
            self.sizes |= sizes
            self._regroup(self.nodes, anew)
        messages = self._sent - models
        messages[:, is_buffer] = 0  # momentum or Adam on a variance could make it negative
        if algorithm.solver.sends_gradient:
            messages /= asked.round.step
        if algorithm.aggregator.is_robust:  # a faulty node could send any statistics, too
            messages[~np.isfinite(messages).all(axis=1)] = 0
            buffers = np.median(np.nan_to_num(models[:, is_buffer]), axis=0)
        else:
            buffers = turns.weights @ models[:, is_buffer] / turns.weights.sum()
        request = replace(asked.request, turns=turns, state=self.state.clients.of(turns))
        round = replace(
            asked.round, weights=self._shares(self.nodes), totals=self.state.clients.totals
        )
        reply = Update(messages={UPDATE: messages}, state=_remembered(request, messages))
        self.server.update(self.state, Asked(round, request, Attendance(turns, turns)), reply)
        self.state.arrays["x"] = x = self.state.arrays["x"].copy()
        x[0, is_buffer] = buffers
        self.last_counted |= dict.fromkeys(sizes, round.index)
        return turns.weights

    def _newly_gone(self, answered: Collection[int]) -> list[int]:
        invited = [self.nodes[client] for client in self._asked.request.turns.clients]
        for node in invited:
            self._misses[node] = 0 if node in answered else self._misses[node] + 1
        return [node for node in invited if self._misses[node] == _MOST_MISSES]

    def _answering(self, sizes: dict[int, float]) -> Turns:
        """Return these nodes' turns. Their weights follow their true sizes, and make up for the absent."""
        invited = self._asked.request.turns.listed(1)
        turns = invited.take(np.isin(invited.clients, _places(sizes, self.nodes)))
        weights = turns.weights * list(sizes.values()) / self._sizes_drawn_by[turns.clients]
        return replace(turns, weights=weights * invited.weights.sum() / weights.sum())

    def _sizes(self, nodes: list[int]) -> Floats:
        """Return each node's size. Until it has told its own, that is the mean of the others."""
        usual = float(np.mean(list(self.sizes.values()))) if self.sizes else 1.0
        return np.array([self.sizes.get(node, usual) for node in nodes], float)

    def _shares(self, nodes: list[int]) -> Floats:
        sizes = self._sizes(nodes)
        return sizes / (sizes.sum() or 1)

    def _regroup(self, nodes: list[int], anew: Collection[int] = ()) -> None:
        """Number the clients anew. What is kept about a node that has left, or begun anew, is dropped."""
        staying = sorted(self.last_counted.keys() & set(nodes) - set(anew))
        ones = np.ones(len(staying), np.int64)
        before, after = (
            Turns(_places(staying, ids), ones, np.ones(len(ones))) for ids in (self.nodes, nodes)
        )

        def moved(old: ClientStates, first: Arrays) -> ClientStates:
            new = ClientStates.begin(first, len(nodes), 1, tuple(old.totals))
            new.store(after, first, old.of(before) if staying else {}, self._shares(nodes))
            return new

        self.state.clients = moved(self.state.clients, self._first_copied)
        self.state.kept = moved(self.state.kept, self._first_kept)
        self.nodes, self.last_counted = nodes, {node: self.last_counted[node] for node in staying}


def _places(some: Iterable[int], nodes: list[int]) -> Ints:
    """Return where some ids stand among the sorted ones. NumPy would round ids of 64 bits."""
    return np.array([bisect_left(nodes, node) for node in some], np.int64)


def _remembered(request: Train, messages: Floats) -> Arrays:
    """Return the state in `totals` that these messages have left at their nodes."""
    changes = {name: np.empty_like(values) for name, values in request.state.items()}
    for rows, algorithm, state, client in chunks(None, request) if changes else ():
        remembered = algorithm.remember({UPDATE: messages[rows]}, state, client)
        for name, values in changes.items():
            if name not in remembered:
                raise DataError(
                    f"{algorithm.name}.remember must return {name!r}, which is in `totals`"
                )
            values[rows] = remembered[name]
    return changes
