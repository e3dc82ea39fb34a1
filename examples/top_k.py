"""A strategy: local SGD that uploads only the k largest changes, and keeps the rest for later."""

import numpy as np

import fedbatch


class TopK(fedbatch.Strategy):
    k: int = 1

    remembers = True  # gives each client a `memory`

    def local_update(self, x, client):
        y = x
        for step in client.steps:
            y = y - step * client.gradient(y)
        wanted = y - x + client.memory
        rank = np.argsort(np.argsort(-np.abs(wanted), axis=1), axis=1)
        sent = np.where(rank < self.k, wanted, 0)
        client.memory = wanted - sent
        return sent

    def upload_bytes(self, dim, itemsize):
        return min(self.k, dim) * (itemsize + 4)  # a value and a 32-bit index each
