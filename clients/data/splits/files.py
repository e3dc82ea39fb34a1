"""Each file is one client's."""

from typing import Literal

import numpy as np

from clients.data.dealing import Dealt
from clients.data.rows import Rows
from clients.data.splits.base import Clients, Split
from clients.support.arrays import Ints


class FilesSplit(Split):
    kind: Literal["files"]

    is_random, names_clients, per_file = False, True, True

    def client_names(self, rows: Rows, file_name: str) -> list[str]:
        return [file_name]

    def deal(self, rows: Rows, clients: Clients) -> list[Ints]:
        return [np.arange(len(rows))]

    def deal_held_out(self, rows: Rows, training: Dealt, clients: Clients) -> list[Ints]:
        return self.deal(rows, clients)
