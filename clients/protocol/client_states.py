"""The clients' state, which the server keeps for them so that any request can be sent again."""

from dataclasses import dataclass

import numpy as np

from clients.protocol.turns import Turns
from clients.support.arrays import Arrays, Floats, Ints, rows_of


@dataclass
class ClientStates:
    """Named arrays for each client and lane. It grows with the clients seen.

    Until its first turn, a client has its lane's first state.
    """

    rows: Arrays
    """Each lane's first state, and after those a row for each client and lane seen."""
    row_of: Ints
    """Each client's row in each lane, as [M, lanes]."""
    used: int
    totals: Arrays
    """The weighted sums over all clients that the algorithm needs."""

    @classmethod
    def begin(
        cls, first: Arrays, M: int, lanes: int, summed: tuple[str, ...] = ()
    ) -> "ClientStates":
        row_of = np.tile(np.arange(lanes), (M if first else 0, 1))
        rows = {name: np.array(values, dtype=float) for name, values in first.items()}
        return cls(rows, row_of, lanes, {name: rows[name].copy() for name in summed})

    def of(self, turns: Turns) -> Arrays:
        """Return a row for each listed turn."""
        return rows_of(self.rows, self._rows_of(turns)) if self.rows else {}

    def store(self, turns: Turns, before: Arrays, after: Arrays, weights: Floats) -> None:
        """Keep the listed turns' new state, given every client's weight."""
        if not after:
            return
        self.keep(turns, after)
        changes = self.changes_of_totals(turns, before, after, weights) if self.totals else {}
        for name, change in changes.items():
            self.totals[name] = change if self.has_all(turns) else self.totals[name] + change

    def keep(self, turns: Turns, after: Arrays) -> None:
        lanes, rows = self.row_of.shape[1], self._rows_of(turns)
        if (new := rows < lanes).any():
            turns = turns.listed(lanes)
            rows[new] = self._allocate(int(new.sum()))
            self.row_of[turns.clients, turns.lanes] = rows
        for name, values in after.items():
            self.rows[name][rows] = values

    def has_all(self, turns: Turns) -> bool:
        """Return whether all clients have a turn. Totals are then summed anew, without old rounding errors."""
        return len(turns) == (len(self.row_of) if turns.lanes is None else self.row_of.size)

    def changes_of_totals(
        self, turns: Turns, before: Arrays, after: Arrays, weights: Floats
    ) -> Arrays:
        lanes, summed = self.row_of.shape[1], {name: after[name] for name in self.totals}
        since = None if self.has_all(turns) else before
        return changes_of_totals(turns.listed(lanes), since, summed, weights, lanes)

    def _rows_of(self, turns: Turns) -> Ints:
        if turns.lanes is None:
            return self.row_of[turns.clients].ravel()
        return self.row_of[turns.clients, turns.lanes]

    def _allocate(self, count: int) -> Ints:
        start, self.used = self.used, self.used + count
        room = min(2 * self.used, self.row_of.size + self.row_of.shape[1])
        for name, values in self.rows.items():
            if len(values) < self.used:
                self.rows[name] = np.zeros((room, *values.shape[1:]), values.dtype)
                self.rows[name][:start] = values[:start]
        return np.arange(start, self.used)


def changes_of_totals(
    turns: Turns, before: Arrays | None, after: Arrays, weights: Floats, lanes: int
) -> Arrays:
    """Return each lane's weighted sum of what the listed turns changed, or without `before`, of their state."""
    weighted = Turns(turns.clients, turns.counts, weights[turns.clients], turns.lanes)
    changes = {name: np.zeros((lanes, *values.shape[1:])) for name, values in after.items()}
    for name, values in after.items():
        weighted.add_weighted(changes[name], values if before is None else values - before[name])
    return changes
