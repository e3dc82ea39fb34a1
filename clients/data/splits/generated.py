"""Each client keeps the rows that were generated for it."""

from typing import Literal

import numpy as np

from clients.data.dealing import indices_by_client
from clients.data.rows import Rows
from clients.data.splits.base import Clients, Split
from clients.support.arrays import Ints


class GeneratedSplit(Split):
    kind: Literal["generated"]

    def deal(self, rows: Rows, clients: Clients) -> list[Ints]:
        return indices_by_client(np.asarray(rows.clients).astype(np.int64), clients.M)
