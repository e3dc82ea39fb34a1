"""Each class, or decile of the target, is dealt in shares drawn from Dirichlet(alpha)."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from clients.data.dealing import deal_by_class, strata
from clients.data.rows import Rows
from clients.data.splits.base import Clients, Split
from clients.support import streams
from clients.support.arrays import Ints


class DirichletSplit(Split):
    kind: Literal["dirichlet"]
    alpha: Annotated[float, Field(ge=1e-100, le=1e12)] = 0.5

    def deal(self, rows: Rows, clients: Clients) -> list[Ints]:
        from scipy import special

        classes = strata(rows.targets, rows.targets)
        key = streams.stream_key(clients.stream, "shares")
        labels = np.arange(classes.max() + 1)[:, None]
        first, second = streams.uniforms(key, labels, np.arange(clients.M), 0, 2).transpose(2, 0, 1)
        # In logarithms, since a gamma draw with a tiny alpha is 0 in floating point.
        gammas = np.log(special.gammaincinv(self.alpha + 1, first)) + np.log(second) / self.alpha
        dealt = deal_by_class(classes, special.softmax(gammas, axis=1), clients.stream)
        sizes = np.array(list(map(len, dealt)))
        for empty in np.flatnonzero(sizes == 0):  # it gets a row from the largest client
            donor = sizes.argmax()
            dealt[empty], dealt[donor] = dealt[donor][:1], dealt[donor][1:]
            sizes[donor] -= 1
        return dealt
