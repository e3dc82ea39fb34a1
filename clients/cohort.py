"""Many clients of one objective in one object, answering requests in plain NumPy."""

from abc import ABC, abstractmethod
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
    row_sigma: float | None = 0.0
    """A certified σ of the noise from drawing one row."""
    risk: float | None = None
    """With a population, its least risk. `minimizer` is then the population's, and L one example's."""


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

    def sample_loss(self, client: int, x: Floats, samples: Samples, index: int) -> Floats:
        return self.loss(client, x)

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
        total, losses = np.zeros_like(x), np.zeros((len(x), 1))
        for client, number in enumerate(self.ids):
            counts: Ints = np.broadcast_to(samples.counts[number], len(x))
            weight = samples.weights[number][:, None]
            total += weight * self.noise.mean(
                key, samples.trials, number, samples.first, counts, self.dim
            )
            for offset in range(counts.max()):
                share = weight * ((offset < counts) / np.maximum(counts, 1))[:, None]
                total += share * self.sample_gradient(client, x, samples, samples.first + offset)
                if samples.training_sets:
                    losses += (
                        share
                        * self.sample_loss(client, x, samples, samples.first + offset)[:, None]
                    )
        return {"gradient": total} | ({"losses": losses} if samples.training_sets else {})

    def descend(self, request: Descend) -> Reply:
        x, samples = request.x, request.samples
        key = streams.stream_key(samples.stream, "noise")
        reply = {"endpoint": np.zeros_like(x)}
        if request.averaging is not None:
            reply["iterates"] = np.zeros_like(x)
        if samples.training_sets:
            reply["losses"] = np.zeros((len(x), len(request.factors)))
        for client, number in enumerate(self.ids):
            y, velocity, weight = x, np.zeros_like(x), samples.weights[number]
            for t, factor in enumerate(request.factors):
                index = samples.first + t
                if request.averaging is not None:
                    reply["iterates"] += request.averaging[t] * weight[:, None] * y
                if samples.training_sets:
                    reply["losses"][:, t] += weight * self.sample_loss(client, y, samples, index)
                gradient = self.sample_gradient(client, y, samples, index)
                gradient = gradient + self.noise.draw(key, samples.trials, number, index, self.dim)
                velocity = request.momentum * velocity + gradient
                y = y - factor * request.step[:, None] * velocity
            reply["endpoint"] += weight[:, None] * y
        return reply

    def evaluate(self, request: Evaluate) -> Reply:
        loss, gradient = np.zeros(len(request.x)), np.zeros_like(request.x)
        for client, number in enumerate(self.ids):
            loss += request.weights[number] * self.loss(client, request.x)
            gradient += request.weights[number] * self.gradient(client, request.x)
        return {"loss": loss, "gradient": gradient}
