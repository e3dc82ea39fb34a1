"""McMahan et al.'s label shards: the rows are sorted by target, and each client gets a few runs."""

from typing import Literal

import numpy as np

from clients.data.dealing import shuffled
from clients.data.rows import Rows
from clients.data.splits.base import Clients, Split
from clients.support.arrays import Ints
from clients.support.errors import DataError
from clients.support.key_types import Count


class ShardsSplit(Split):
    kind: Literal["shards"]
    per_client: Count = 2

    def deal(self, rows: Rows, clients: Clients) -> list[Ints]:
        count = clients.M * self.per_client
        if count > len(rows):
            raise DataError(
                f"makes {count:,} shards for {clients.M:,} clients, and there are only {len(rows):,} rows",
                "data.split.per_client",
            )
        order = shuffled(len(rows), clients.stream, "split")
        shards = np.array_split(order[np.argsort(rows.targets[order], kind="stable")], count)
        hands = shuffled(count, clients.stream, "shards").reshape(clients.M, self.per_client)
        return [np.concatenate([shards[shard] for shard in hand]) for hand in hands]
