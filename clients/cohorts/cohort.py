"""Many clients of one objective in one object, answering requests in plain NumPy."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from clients.cohorts.own_models import own_models
from clients.cohorts.training import VALUES_A_CHUNK, train
from clients.protocol.calls import DescentCall, GradientCall, Sums
from clients.protocol.replies import Description, Evaluation, OwnModels, Reply
from clients.protocol.requests import Describe, Evaluate, Request, Samples, Train
from clients.support import streams
from clients.support.arrays import Floats
from clients.support.noise import Noise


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
    frozen: Floats | None = None
    """A few numbers for each tensor of a model that is never trained, which tell if it has changed."""


class Cohort(ABC):
    """The clients numbered `ids`. They keep no state, so any request can be sent again.

    An objective gives `loss` and `gradient`, or else overrides the answers. Its methods
    number clients from 0 within the cohort.
    """

    short_lived = False
    """Whether the process ends after one message, as on a deployed node."""

    values_a_chunk = VALUES_A_CHUNK
    """The most numbers in an array that a part gets at once."""
    spread: Callable[..., Iterator[Any]] = staticmethod(map)
    """A function like `map`. A runtime with idle cores sets one that uses them."""

    def __init__(self, ids: range, dim: int, noise: Noise) -> None:
        self.ids, self.dim, self.noise = ids, dim, noise

    @property
    def held(self) -> slice:
        return slice(self.ids.start, self.ids.stop)

    def loss(self, client: int, x: Floats) -> Floats:
        """Return the client's exact loss in each lane."""
        raise NotImplementedError

    def gradient(self, client: int, x: Floats) -> Floats:
        """Return the client's exact gradient in each lane."""
        raise NotImplementedError

    @abstractmethod
    def describe(self) -> Description:
        """Return what the clients say of themselves."""

    def sample_gradient(self, client: int, x: Floats, samples: Samples, index: int) -> Floats:
        """Return the gradient of sample `index`, before noise. Objectives with data override this."""
        return self.gradient(client, x)

    def sample_loss(self, client: int, x: Floats, samples: Samples, index: int) -> Floats:
        return self.loss(client, x)

    def own_loss(self, number: int, x: Floats, buffers: Floats | None, samples: Samples) -> Floats:
        """Return the training loss that a client would report, given its number in the whole federation."""
        return self.loss(number - self.ids.start, x)

    def hessian(self, client: int, x: Floats) -> Floats | None:
        """Return the client's Hessian at the one point x, if it is known and affordable."""
        return None

    def client_minimizer(self, client: int) -> Floats | None:
        """Return the minimizer of the client's own objective, if it is known."""
        return None

    def reference(self, weights: Floats) -> Reference:
        """Return what is known of the global objective. The cohort must hold all the clients."""
        return Reference()

    def answer(self, request: Request) -> Reply:
        with np.errstate(all="ignore"):  # a diverging lane is a result, not a fault
            match request:
                case Describe():
                    return self.describe()
                case Train():
                    return train(self, request.for_clients(self.ids), self.values_a_chunk)
                case Evaluate(own=Train() as turns):
                    turns = turns.for_clients(self.ids)
                    models, drawn = own_models(self, turns, self.values_a_chunk)
                    samples = float(drawn @ (request.weights[turns.turns.clients] > 0))
                    first = models.of_lane(0) if request.sends_models else None
                    return replace(
                        self.evaluate_own(request, models), models=first, samples=samples
                    )
                case Evaluate():
                    return self.evaluate(request)
        raise TypeError(f"clients cannot answer {type(request).__name__}")

    def has_kernel(self, request: Train) -> bool:
        """Return whether `descend` is there for this request, and is worth its start."""
        return False

    def descend(self, call: DescentCall) -> Sums:
        """Return what `LocalSGD` would, faster."""
        raise NotImplementedError

    def mean_gradient(self, call: GradientCall) -> Sums:
        turns, key = (
            call.turns.listed(len(call.x)),
            streams.stream_key(call.samples.stream, "noise"),
        )
        total = np.zeros(call.x.shape)
        losses = np.zeros((len(total) * bool(call.samples.training_sets), 1))
        for number, rows in turns.by_client():
            own, client = turns.take(rows), number - self.ids.start
            x, samples, counts = call.x[own.lanes], call.samples.at(own.lanes), own.counts
            gradient = self.noise.mean(key, samples.trials, number, samples.first, counts, self.dim)
            for offset in range(counts.max()):
                index, share = samples.first + offset, ((offset < counts) / counts)[:, None]
                gradient += share * self.sample_gradient(client, x, samples, index)
                if len(losses):
                    own.add_weighted(
                        losses, share * self.sample_loss(client, x, samples, index)[:, None]
                    )
            own.add_weighted(total, gradient)
        return Sums(total, losses=losses)

    def evaluate(self, request: Evaluate) -> Evaluation:
        loss, gradient = np.zeros(len(request.x)), np.zeros_like(request.x)
        for client, number in enumerate(self.ids):
            loss += request.weights[number] * self.loss(client, request.x)
            gradient += request.weights[number] * self.gradient(client, request.x)
        return Evaluation(loss, gradient)

    def evaluate_own(self, request: Evaluate, models: OwnModels) -> Evaluation:
        """Return Σ wᵢfᵢ(vᵢ), and any tallies of each client's rows under its own model vᵢ."""
        assert request.own
        loss = np.zeros(len(request.x))
        for client, number in enumerate(self.ids):
            if weight := request.weights[number]:
                buffers = None if models.buffers is None else models.buffers[client]
                loss += weight * self.own_loss(
                    number, models.x[client], buffers, request.own.samples
                )
        return Evaluation(loss)
