"""Using only some of a file's rows."""

import numpy as np

from clients.data.dealing import indices_by_client, shuffled
from clients.data.rows import Rows
from clients.support.errors import DataError


def at_most(limit: int, rows: Rows, stream: str, purpose: str) -> Rows:
    """Return so many rows, drawn at random and in their order.

    Where the rows name their clients, each client keeps its share of them, and at least one.
    """
    if len(rows) <= limit:
        return rows
    order = shuffled(len(rows), stream, purpose)
    owners = np.zeros(len(rows), np.int64)
    if rows.clients is not None:
        owners = np.unique(rows.clients, return_inverse=True)[1]
    if limit < (M := owners.max() + 1):
        raise DataError(f"is less than a row for each of the {M:,} clients", "data.limit")
    places = np.empty(len(rows))
    for own in indices_by_client(owners[order], M):
        places[own] = np.arange(len(own)) / len(own)
    return rows.take(np.sort(order[np.argsort(places, kind="stable")[:limit]]))
