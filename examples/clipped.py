"""A method made of parts: local SGD that clips each gradient."""

import numpy as np

import fedbatch


class ClippedSteps(fedbatch.LocalSolver):
    bound: float = fedbatch.key(1.0, gt=0, tune=(0.01, 100))  # a scenario key

    def solve(self, x, state, client):  # x is [lanes, dim]
        y = x
        for step in client.steps:
            gradient = client.gradient(y)
            length = np.linalg.norm(gradient, axis=1, keepdims=True)
            y = y - step * gradient / np.maximum(length / self.bound, 1)
        return x - y  # the server subtracts the mean message from its model


class Clipped(fedbatch.Algorithm):
    solver = ClippedSteps()
