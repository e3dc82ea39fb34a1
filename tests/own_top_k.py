"""A user's algorithm with a whole number as its key, state on its clients, and a size of its own."""

import numpy as np

import fedbatch


class Largest(fedbatch.Upload):
    k: int = 1

    def init(self, x):
        return {"owed": np.zeros_like(x)}

    def apply(self, message, state, client):
        wanted = message + state["owed"]
        rank = np.argsort(np.argsort(-np.abs(wanted), axis=1), axis=1)
        sent = np.where(rank < self.k, wanted, 0)
        return sent, {"owed": wanted - sent}

    def upload_bytes(self, dim, itemsize):
        return min(self.k, dim) * (itemsize + 4)  # a value and a 32-bit index each


class TopK(fedbatch.Algorithm):
    uploads = (Largest(),)
