"""The models of some lanes at one round, and the best of them so far."""

from dataclasses import dataclass

from clients.protocol.turns import Turns
from clients.support.arrays import Arrays, Floats
from strategies.federation.server import ServerState


@dataclass(frozen=True)
class Snapshot:
    """All that an evaluation needs. Each array has the lanes as its first axis."""

    x: Floats
    buffers: Floats | None
    clients: Arrays
    """The clients' state as [lanes, M, ...], if they have models of their own."""

    @classmethod
    def of(cls, x: Floats, state: ServerState, everyone: Turns | None) -> "Snapshot":
        """Return that of the first lanes, which have the outputs x."""
        lanes, clients = len(x), Arrays()
        if everyone:
            for name, rows in state.clients.of(everyone.listed(lanes)).items():
                clients[name] = rows.reshape(len(everyone), lanes, *rows.shape[1:]).swapaxes(0, 1)
        return cls(x, None if state.buffers is None else state.buffers[:lanes], clients)

    @property
    def by_turn(self) -> Arrays:
        """The clients' state as a request has it."""
        return {
            name: rows.swapaxes(0, 1).reshape(len(rows) * rows.shape[1], *rows.shape[2:])
            for name, rows in self.clients.items()
        }
