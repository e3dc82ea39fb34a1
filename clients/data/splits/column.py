"""A column says which client each row belongs to."""

from typing import Literal

import numpy as np

from clients.data.dealing import Dealt, indices_by_client
from clients.data.rows import ColumnName, Rows
from clients.data.splits.base import Clients, Split
from clients.support.arrays import Ints
from clients.support.errors import DataError


class ColumnSplit(Split):
    kind: Literal["column"]
    name: ColumnName

    is_random, names_clients = False, True

    @property
    def client_column(self) -> ColumnName:
        return self.name

    def client_names(self, rows: Rows, file_name: str) -> list[str]:
        return np.unique(np.asarray(rows.clients)).tolist()

    def deal(self, rows: Rows, clients: Clients) -> list[Ints]:
        owners = np.searchsorted(clients.names, np.asarray(rows.clients))
        return indices_by_client(owners, len(clients.names))

    def deal_held_out(self, rows: Rows, training: Dealt, clients: Clients) -> list[Ints]:
        owners = rows.spelling.codes(rows.client_name, rows.clients, clients.names)
        if (owners < 0).any():
            stranger = np.asarray(rows.clients)[owners.argmin()]
            raise DataError(f"{rows.origin} has rows of {stranger!r}, which has no training rows")
        return indices_by_client(owners, len(clients.names))
