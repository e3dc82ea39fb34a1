"""Every client draws from all the rows."""

from typing import Literal

import numpy as np

from clients.data.rows import Rows
from clients.data.splits.base import Clients, Split
from clients.support.arrays import Ints


class SharedSplit(Split):
    kind: Literal["shared"] = "shared"

    is_random, shares_rows, splits_populations = False, True, True

    def client_names(self, rows: Rows, file_name: str) -> list[str]:
        return [file_name]

    def deal(self, rows: Rows, clients: Clients) -> list[Ints]:
        return [np.arange(len(rows))]
