"""Clients' state, which the server keeps in boxes that only their site can open.

So a request can still be sent again, and a site that restarts needs only its secret.
"""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from clients.protocol.client_states import ClientStates
from clients.protocol.turns import Turns
from clients.support.arrays import Arrays, Floats, Ints
from clients.support.errors import DataError
from fedbatch.base.files import write_atomically
from fedbatch.masking.masks import BOX_BYTES, boxed, new_secret, unboxed

SEALED = "sealed state"
"""The name of the one array of boxes, with a row of bytes for each turn."""

Shapes = dict[str, list[int]]
"""The shape of each array in one client's state."""


@dataclass
class SealedStates(ClientStates):
    """The server's side. A first state is no secret, and lies open after `BOX_BYTES` zeros."""

    shapes: Shapes

    def keep(self, turns: Turns, after: Arrays) -> None:
        super().keep(turns, {SEALED: after[SEALED]})

    def changes_of_totals(
        self, turns: Turns, before: Arrays, after: Arrays, weights: Floats
    ) -> Arrays:
        """Return what the sites have worked out themselves, and sent as masked sums."""
        return {name: after[name] for name in self.totals}


def sealed(states: ClientStates) -> ClientStates:
    """Return the clients' first states in open boxes, unless there are none or they are in boxes already."""
    if not states.rows or isinstance(states, SealedStates):
        return states
    content = _as_bytes(states.rows)
    boxes = np.hstack([np.zeros((len(content), BOX_BYTES), np.uint8), content])
    shapes = {name: list(values.shape[1:]) for name, values in states.rows.items()}
    return SealedStates({SEALED: boxes}, states.row_of, states.used, states.totals, shapes)


class Seal:
    """A site's side. Its secret is made on first use, and outlasts the node."""

    def __init__(self, file: Path) -> None:
        if not file.exists():
            write_atomically(file, new_secret(), private=True)
        self.file, self.cipher = file, ChaCha20Poly1305(file.read_bytes())

    def close(self, state: Arrays, shapes: Shapes, clients: Ints) -> Arrays:
        rows = zip(_as_bytes({name: state[name] for name in shapes}), clients, strict=True)
        boxes = b"".join(boxed(self.cipher, row.tobytes(), b"%d" % client) for row, client in rows)
        in_a_row: Any = np.frombuffer(boxes, np.uint8)
        return {SEALED: in_a_row.reshape(len(clients), -1)}

    def open(self, closed: Arrays, shapes: Shapes, clients: Ints) -> Arrays:
        boxes, state = closed[SEALED], Arrays()
        content = boxes[:, BOX_BYTES:].copy()
        try:
            for row in np.flatnonzero(boxes[:, :BOX_BYTES].any(axis=1)):
                opened = unboxed(self.cipher, boxes[row].tobytes(), b"%d" % clients[row])
                content[row] = np.frombuffer(opened, np.uint8)
        except InvalidTag:
            raise DataError(
                f"its clients' state was sealed with another secret than {self.file}. Put that "
                "file back, or start anew with --overwrite, or after `docker compose down --volumes`."
            ) from None
        numbers = content.view(np.float64)
        for name, shape in shapes.items():
            own, numbers = np.hsplit(numbers, [math.prod(shape)])
            state[name] = own.reshape(len(own), *shape).copy()
        return state


def _as_bytes(state: Arrays) -> np.ndarray:
    rows = [values.reshape(len(values), -1) for values in state.values()]
    return np.ascontiguousarray(np.hstack(rows), np.float64).view(np.uint8)
