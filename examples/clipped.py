"""A strategy: local SGD that clips each gradient."""

import numpy as np

import fedbatch


class Clipped(fedbatch.Strategy):
    bound: float = 1.0  # a scenario key

    def local_update(self, x, client):  # x is [lanes, dim]
        y = x
        for step in client.steps:
            gradient = client.gradient(y)
            length = np.linalg.norm(gradient, axis=1, keepdims=True)
            y = y - step * gradient / np.maximum(length / self.bound, 1)
        return y - x  # the server adds the mean message to its model
