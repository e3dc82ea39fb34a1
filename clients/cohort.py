"""Many clients of one objective in one object, answering requests in plain NumPy."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from clients import streams
from clients.arrays import Floats, Ints
from clients.noise import Noise
from clients.requests import Descend, Describe, Evaluate, MeanGradient, Reply, Request, Samples


@dataclass(frozen=True)
class Reference:
    """What only a holder of every client knows about the global objective. None is unknown."""

    optimum: float | None = None
    minimizer: Floats | None = None
    L: float | None = None
    mu: float | None = None
    warnings: list[str] = field(default_factory=list)


def descend(
    x: Floats, steps: Floats, momentum: float, gradient: Callable[[Floats, int], Floats]
) -> Floats:
    """Local SGD from x: `steps[t]` along `gradient(y, t)`, with heavy-ball momentum from rest."""
    y, velocity = x, np.zeros_like(x)
    for t, step in enumerate(steps):
        velocity = momentum * velocity + gradient(y, t)
        y = y - step * velocity
    return y


class Cohort(ABC):
    """The clients numbered `ids`. They keep no state, so any request can be sent again.

    An objective gives `loss` and `gradient`. Its methods number clients from 0 within the cohort.
    """

    def __init__(self, ids: range, dim: int, noise: Noise) -> None:
        self.ids, self.dim, self.noise = ids, dim, noise

    @abstractmethod
    def loss(self, client: int, x: Floats) -> Floats:
        """The client's exact loss in each lane."""

    @abstractmethod
    def gradient(self, client: int, x: Floats) -> Floats:
        """The client's exact gradient in each lane."""

    @abstractmethod
    def describe(self) -> Reply:
        """See `Describe`."""

    def sample_gradient(self, client: int, x: Floats, samples: Samples, index: int) -> Floats:
        """The gradient of sample `index`, before noise. Objectives with data override this."""
        return self.gradient(client, x)

    def hessian(self, client: int, x: Floats) -> Floats | None:
        """At the one point x, if it is known and affordable."""
        return None

    def client_minimizer(self, client: int) -> Floats | None:
        """Of the client's own objective, if it is known."""
        return None

    def reference(self, weights: Floats) -> Reference:
        """Only meaningful for a cohort of all the clients."""
        return Reference()

    def answer(self, request: Request) -> Reply:
        with np.errstate(all="ignore"):  # a diverging lane is a result, not a fault
            match request:
                case Describe():
                    return self.describe()
                case MeanGradient():
                    return self.mean_gradient(request)
                case Descend():
                    return self.descend(request)
                case Evaluate():
                    return self.evaluate(request)

    def mean_gradient(self, request: MeanGradient) -> Reply:
        x, samples = request.x, request.samples
        key = streams.stream_key(samples.stream, "noise")
        total = np.zeros_like(x)
        for client, number in enumerate(self.ids):
            counts: Ints = np.broadcast_to(samples.counts[number], len(x))
            mean = self.noise.mean(key, samples.trials, number, samples.first, counts, self.dim)
            for offset in range(counts.max()):
                share = (offset < counts) / np.maximum(counts, 1)
                gradient = self.sample_gradient(client, x, samples, samples.first + offset)
                mean += share[:, None] * gradient
            total += samples.weights[number][:, None] * mean
        return {"gradient": total}

    def descend(self, request: Descend) -> Reply:
        samples = request.samples
        key = streams.stream_key(samples.stream, "noise")
        steps = request.factors[:, None, None] * request.step[:, None]

        def endpoint(client: int, number: int) -> Floats:
            def gradient(y: Floats, t: int) -> Floats:
                index = samples.first + t
                noise = self.noise.draw(key, samples.trials, number, index, self.dim)
                return self.sample_gradient(client, y, samples, index) + noise

            return descend(request.x, steps, request.momentum, gradient)

        total = np.zeros_like(request.x)
        for client, number in enumerate(self.ids):
            total += samples.weights[number][:, None] * endpoint(client, number)
        return {"endpoint": total}

    def evaluate(self, request: Evaluate) -> Reply:
        loss, gradient = np.zeros(len(request.x)), np.zeros_like(request.x)
        for client, number in enumerate(self.ids):
            loss += request.weights[number] * self.loss(client, request.x)
            gradient += request.weights[number] * self.gradient(client, request.x)
        return {"loss": loss, "gradient": gradient}
