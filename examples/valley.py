"""An objective: Rosenbrock's valley, with its floor shifted differently for each client."""

import numpy as np

import fedbatch


class Valley(fedbatch.Objective):
    steepness: float = 5.0  # a scenario key

    dim = 2
    start = (-0.5, 1.0)

    def shift(self, client):
        return self.heterogeneity * (2 * client + 1 - self.M) / self.M

    def loss(self, client, x):  # x is [lanes, 2]
        a, b = x.T
        return (1 - a) ** 2 + self.steepness * (b - a**2 - self.shift(client)) ** 2

    def gradient(self, client, x):
        a, b = x.T
        wall = 2 * self.steepness * (b - a**2 - self.shift(client))
        return np.column_stack([2 * (a - 1) - 2 * a * wall, wall])
