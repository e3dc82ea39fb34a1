"""Many clients of one objective in one object, answering requests in plain NumPy."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from clients import streams
from clients.arrays import Floats, Ints
from clients.errors import DataError
from clients.noise import Noise
from clients.requests import (
    Descend,
    Describe,
    Evaluate,
    LocalUpdate,
    MeanGradient,
    Reply,
    Request,
    Samples,
)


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

    An objective gives `loss` and `gradient`, or else overrides the answers. Its methods
    number clients from 0 within the cohort.
    """

    short_lived = False
    """Set where the process ends after one message, as on a deployed node."""

    def __init__(self, ids: range, dim: int, noise: Noise) -> None:
        self.ids, self.dim, self.noise = ids, dim, noise

    @property
    def held(self) -> slice:
        return slice(self.ids.start, self.ids.stop)

    def loss(self, client: int, x: Floats) -> Floats:
        """The client's exact loss in each lane."""
        raise NotImplementedError

    def gradient(self, client: int, x: Floats) -> Floats:
        """The client's exact gradient in each lane."""
        raise NotImplementedError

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
                case LocalUpdate():
                    return self.local_update(request)
                case Evaluate():
                    return self.evaluate(request)
        raise TypeError(f"clients cannot answer {type(request).__name__}")

    def noisy_gradient(self, client: int, x: Floats, samples: Samples, index: int) -> Floats:
        key = streams.stream_key(samples.stream, "noise")
        noise = self.noise.draw(key, samples.trials, self.ids[client], index, self.dim)
        return self.sample_gradient(client, x, samples, index) + noise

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
        reply, endpoints = {"endpoint": np.zeros_like(x)}, []
        if request.averaging is not None:
            reply["iterates"] = np.zeros_like(x)
        if samples.training_sets:
            reply["losses"] = np.zeros((len(x), len(request.factors)))
        for client, number in enumerate(self.ids):
            y, velocity, weight = x, np.zeros_like(x), samples.weights[number]
            correction = 0 if request.corrections is None else request.corrections[number]
            for t, factor in enumerate(request.factors):
                index = samples.first + t
                if request.averaging is not None:
                    reply["iterates"] += _weighted(request.averaging[t] * weight, y)
                if samples.training_sets:
                    reply["losses"][:, t] += weight * self.sample_loss(client, y, samples, index)
                gradient = self.noisy_gradient(client, y, samples, index)
                velocity = (
                    request.momentum * velocity + gradient + correction + request.prox * (y - x)
                )
                y = y - factor * request.step[:, None] * velocity
            reply["endpoint"] += _weighted(weight, y)
            if request.corrections is not None:
                endpoints.append(y)
        return reply | ({"each_endpoint": np.array(endpoints)} if endpoints else {})

    def local_update(self, request: LocalUpdate) -> Reply:
        total, memories = np.zeros_like(request.x), []
        for client, number in enumerate(self.ids):
            memory = None if request.memory is None else request.memory[number]
            message, memory = self.run_update(client, request, memory)
            total += _weighted(request.samples.weights[number], message)
            if request.memory is not None:
                memories.append(memory)
        return {"message": total} | ({"each_memory": np.array(memories)} if memories else {})

    def run_update(
        self, client: int, request: LocalUpdate, memory: Floats | None
    ) -> tuple[Floats, Any]:
        """A plugin's message, and the memory that it leaves."""
        view = Client(self, client, request, memory)
        x = request.x.view()
        x.flags.writeable = False  # or `y = x; y -= step` would change x too, and send nothing
        name = f"{type(request.plugin).__name__}.local_update"
        return checked(request.plugin.local_update(x, view), request.x.shape, name), view.memory

    def evaluate(self, request: Evaluate) -> Reply:
        loss, gradient = np.zeros(len(request.x)), np.zeros_like(request.x)
        for client, number in enumerate(self.ids):
            loss += request.weights[number] * self.loss(client, request.x)
            gradient += request.weights[number] * self.gradient(client, request.x)
        return {"loss": loss, "gradient": gradient}


class Client:
    """What a plugin's local update has at hand."""

    def __init__(
        self, cohort: Cohort, client: int, request: LocalUpdate, memory: Floats | None
    ) -> None:
        self._cohort, self._client, self._samples = cohort, client, request.samples
        self._gradients = self._draws = 0
        self.steps = request.factors[:, None, None] * request.step[:, None]
        """H step sizes, each [lanes, 1]."""
        self.memory = None if memory is None else memory.copy()
        """[lanes, dim], zero at first. It lasts between rounds if the strategy `remembers`."""

    def gradient(self, y: Floats) -> Floats:
        """At y, on the next of this round's H samples."""
        if self._gradients == len(self.steps):
            raise ValueError(
                f"a round has H = {len(self.steps)} samples, and each gradient uses one"
            )
        self._gradients += 1
        return self._cohort.noisy_gradient(
            self._client, y, self._samples, self._samples.first + self._gradients - 1
        )

    def random(self, size: int = 1, shared: bool = False) -> Floats:
        """[lanes, size] uniform draws. All clients get the same ones if `shared`."""
        self._draws += 1
        key = streams.stream_key(self._samples.stream, f"plugin {self._draws} {shared}")
        client = 0 if shared else self._cohort.ids[self._client]
        return streams.uniforms(key, self._samples.trials, client, self._samples.first, size)


def checked(value: Any, shape: tuple[int, ...], what: str) -> Floats:
    """What a user's function returned."""
    if np.shape(value) != shape:
        raise DataError(
            f"{what} returned the shape {np.shape(value)}, not {shape}. The first axis is the lanes."
        )
    return np.asarray(value, dtype=np.float64)


def _weighted(weight: Floats, values: Floats) -> Floats:
    """A client that sits a round out adds nothing, even where it would have diverged."""
    return np.where(weight[:, None] > 0, weight[:, None] * values, 0)
