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
        lanes, rows = self.row_of.shape[1], self._rows_of(turns)
        turns = turns.listed(lanes)
        if (new := rows < lanes).any():
            rows[new] = self._allocate(int(new.sum()))
            self.row_of[turns.clients, turns.lanes] = rows
        for name, values in after.items():
            self.rows[name][rows] = values
        weighted = Turns(turns.clients, turns.counts, weights[turns.clients], turns.lanes)
        everyone = len(turns) == self.row_of.size  # a sum anew leaves old rounding errors behind
        for name, total in self.totals.items():
            self.totals[name] = np.zeros_like(total) if everyone else total.copy()
            weighted.add_weighted(
                self.totals[name], after[name] if everyone else after[name] - before[name]
            )

    def _rows_of(self, turns: Turns) -> Ints:
        if turns.lanes is None:
            return self.row_of[turns.clients].ravel()
        return self.row_of[turns.clients, turns.lanes]

    def _allocate(self, count: int) -> Ints:
        start, self.used = self.used, self.used + count
        room = min(2 * self.used, self.row_of.size + self.row_of.shape[1])
        for name, values in self.rows.items():
            if len(values) < self.used:
                self.rows[name] = np.zeros((room, *values.shape[1:]))
                self.rows[name][:start] = values[:start]
        return np.arange(start, self.used)
