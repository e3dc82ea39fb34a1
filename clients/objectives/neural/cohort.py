"""Clients that train a torch module. Lanes and clients take turns on one copy a thread."""

import copy
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from clients import streams
from clients.arrays import Floats, Ints
from clients.cohort import Cohort, Reference
from clients.data.client_data import ClientData, drawn_places
from clients.noise import Noise
from clients.objectives.neural.examples import Examples, in_chunks
from clients.objectives.neural.networks import Flat, class_logits
from clients.requests import Descend, Evaluate, LocalUpdate, MeanGradient, Reply, Samples

Criterion = Callable[[Tensor, Tensor], Tensor]
"""The mean loss of a batch's outputs and targets."""

_SAMPLES_DRAWN_AT_ONCE = 256
_generator = threading.RLock()
"""torch has one generator for all threads."""


@contextmanager
def seeded(stream: str, purpose: str, device: torch.device | None = None) -> Iterator[None]:
    """torch's generator follows the name, and is left as it was found."""
    high, low = streams.stream_key(stream, purpose)
    with _generator, torch.random.fork_rng([device] if device and device.type == "cuda" else []):
        torch.manual_seed(high << 31 ^ low)
        yield


class TorchCohort(Cohort):
    def __init__(
        self,
        ids: range,
        noise: Noise,
        module: nn.Module,
        criterion: Criterion,
        training: Examples,
        test: Examples | None,
        client_data: ClientData,
        l2: float,
        batch_size: int | None,
        random: bool,
    ) -> None:
        """`random` says whether a step may use torch's generator, as dropout and augmentation do."""
        self.module, self.criterion, self.training, self.test = module, criterion, training, test
        self.client_data, self.l2, self.batch_size, self.random = (
            client_data,
            l2,
            batch_size,
            random,
        )
        self._copies: dict[int, Flat] = {}
        initial = Flat(copy.deepcopy(module))
        self.start, self.start_buffers = initial.vector.double().cpu().numpy(), initial.buffers
        super().__init__(ids, len(self.start), noise)

    @property
    def net(self) -> Flat:
        if (thread := threading.get_ident()) not in self._copies:
            torch.set_num_threads(1)  # lanes are what runs in parallel, and sums keep one order
            self._copies[thread] = Flat(copy.deepcopy(self.module))
        return self._copies[thread]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_copies": {}}

    def describe(self) -> Reply:
        model = {"start": self.start, "buffers": self.start_buffers}
        model["itemsize"] = np.array([self.net.vector.element_size()], dtype=float)
        return self.client_data.describe() | model | {"curvature": np.ones(len(self.ids))}

    def reference(self, weights: Floats) -> Reference:
        return Reference(row_sigma=None)

    def _loaded(self, x: Tensor, buffers: Floats | None, training: bool) -> Flat:
        net = self.net
        net.vector.copy_(x)
        if buffers is not None and len(buffers):
            net.buffers = buffers
        net.set_training(training)
        return net

    def _places(self, client: int, samples: Samples, lane: int, count: int) -> Iterator[Ints]:
        """The rows of each sample."""
        size, trial, end = (
            self.training.sizes[client],
            int(samples.trials[lane]),
            samples.first + count,
        )
        for first in range(samples.first, end, _SAMPLES_DRAWN_AT_ONCE):
            indices = np.arange(first, min(first + _SAMPLES_DRAWN_AT_ONCE, end))
            if self.batch_size:
                yield from drawn_places(
                    samples.stream, trial, self.ids[client], indices, self.batch_size, size
                )
            else:
                yield from [np.arange(size)] * len(indices)

    def _gradients(
        self, client: int, samples: Samples, lane: int, count: int
    ) -> Iterator[list[Tensor]]:
        """Of each sample, at whatever the module holds when it is asked for."""
        net, trial, number = self.net, samples.trials[lane : lane + 1], self.ids[client]

        def of_batch(places: Ints) -> list[Tensor]:
            inputs, targets = self.training.batch(client, places)
            loss = self.criterion(net.module(inputs), targets)
            return list(torch.autograd.grad(loss, net.parameters, materialize_grads=True))

        for index, places in enumerate(self._places(client, samples, lane, count), samples.first):
            if self.random:
                with seeded(
                    samples.stream, f"torch {trial[0]} {number} {index}", net.vector.device
                ):
                    gradients = of_batch(places)
            else:
                gradients = of_batch(places)
            if self.l2:
                gradients = list(
                    torch._foreach_add(gradients, net.views(net.vector), alpha=self.l2)
                )
            if self.noise.kind != "none":
                drawn = self.noise.draw(
                    streams.stream_key(samples.stream, "noise"), trial, number, index, self.dim
                )
                gradients = list(torch._foreach_add(gradients, net.views(net.tensor(drawn[0]))))
            yield gradients

    def add_gradients(
        self, total: Tensor, scales: Floats, client: int, samples: Samples, lane: int
    ) -> None:
        """Adds scales[t] times the gradient of sample t. Added to the module's vector, that is SGD."""
        views, each = self.net.views(total), self._gradients(client, samples, lane, len(scales))
        for scale, gradients in zip(scales.tolist(), each, strict=True):
            torch._foreach_add_(views, gradients, alpha=scale)

    def _turns(
        self, request: MeanGradient | Descend | LocalUpdate, buffers: Floats
    ) -> Iterator[tuple[int, int, float]]:
        """Each lane, client and weight, with the module ready. It then adds that turn's buffers."""
        assert request.buffers is not None
        weights = np.broadcast_to(
            request.samples.weights[self.held], (len(self.ids), len(request.x))
        )
        for lane, x in enumerate(request.x):
            start = self.net.tensor(x)
            for client in np.flatnonzero(weights[:, lane]).tolist():
                net = self._loaded(start, request.buffers[lane], training=True)
                yield lane, client, float(weights[client, lane])
                if buffers.size:
                    buffers[lane] += weights[client, lane] * net.buffers

    def _blank(self, request: MeanGradient | Descend | LocalUpdate) -> tuple[Tensor, Floats]:
        total = torch.zeros(request.x.shape, dtype=torch.float64, device=self.net.vector.device)
        return total, np.zeros((len(request.x), len(self.start_buffers)))

    def mean_gradient(self, request: MeanGradient) -> Reply:
        samples, (total, buffers) = request.samples, self._blank(request)
        counts = np.broadcast_to(samples.counts[self.held], (len(self.ids), len(request.x)))
        summed = torch.zeros_like(self.net.vector)
        for lane, client, weight in self._turns(request, buffers):
            count = int(counts[client, lane])
            self.add_gradients(summed.zero_(), np.ones(count), client, samples, lane)
            total[lane].add_(summed, alpha=weight / count)
        return {"gradient": total.cpu().numpy(), "buffers": buffers}

    def descend(self, request: Descend) -> Reply:
        net, (total, buffers), reply = self.net, self._blank(request), {}
        iterates = None if request.averaging is None else torch.zeros_like(total)
        if request.corrections is not None:
            reply["each_endpoint"] = np.zeros((len(self.ids), *request.x.shape))
        for lane, client, weight in self._turns(request, buffers):
            if request.is_plain:
                scales = -request.step[lane] * request.factors
                self.add_gradients(net.vector, scales, client, request.samples, lane)
            else:
                for t in self._steps(request, client, lane):
                    if iterates is not None and request.averaging is not None:
                        iterates[lane].add_(net.vector, alpha=weight * request.averaging[t])
            total[lane].add_(net.vector, alpha=weight)
            if request.corrections is not None:
                reply["each_endpoint"][client, lane] = net.vector.cpu().numpy()
        if iterates is not None:
            reply["iterates"] = iterates.cpu().numpy()
        return reply | {"endpoint": total.cpu().numpy(), "buffers": buffers}

    def _steps(self, request: Descend, client: int, lane: int) -> Iterator[int]:
        """Moves the module with all the request's options, and yields before each step."""
        vector = self.net.vector
        velocity, pull = torch.zeros_like(vector), -request.prox * vector
        if request.corrections is not None:
            pull += self.net.tensor(request.corrections[self.ids[client], lane])
        for t, factor in enumerate(request.factors):
            yield t
            velocity.mul_(request.momentum).add_(pull).add_(vector, alpha=request.prox)
            sample = replace(request.samples, first=request.samples.first + t)
            self.add_gradients(velocity, np.ones(1), client, sample, lane)
            vector.sub_(velocity, alpha=float(request.step[lane] * factor))

    def local_update(self, request: LocalUpdate) -> Reply:
        """A lane at a time, since each has buffers of its own."""
        buffers, total = self._blank(request)[1], np.zeros_like(request.x)
        memory = None if request.memory is None else request.memory[self.held].copy()
        for lane, client, weight in self._turns(request, buffers):
            own = slice(lane, lane + 1)
            samples = replace(request.samples, trials=request.samples.trials[own])
            alone = replace(request, x=request.x[own], samples=samples, step=request.step[own])
            message, kept = self.run_update(
                client, alone, None if memory is None else memory[client, own]
            )
            total[own] += weight * message
            if memory is not None:
                memory[client, own] = kept
        return {"message": total, "buffers": buffers} | (
            {} if memory is None else {"each_memory": memory}
        )

    def noisy_gradient(self, client: int, x: Floats, samples: Samples, index: int) -> Floats:
        net = self._loaded(self.net.tensor(x[0]), None, training=True)
        return (
            net.joined(next(self._gradients(client, replace(samples, first=index), 0, 1)))
            .double()
            .cpu()
            .numpy()[None]
        )

    def _scores(self, examples: Examples, clients: Sequence[int]) -> tuple[Floats, Floats | None]:
        """For each row: its chunk's mean loss, and whether it is wrong if targets are classes."""
        losses, errors = [np.zeros(0)], [np.zeros(0)]
        with (
            torch.no_grad(),
            seeded("evaluation", "torch", self.net.vector.device) if self.random else nullcontext(),
        ):
            for inputs, targets in (
                chunk for client in clients for chunk in in_chunks(examples, client)
            ):
                outputs = self.net.module(inputs)
                losses.append(np.full(len(targets), self.criterion(outputs, targets).item()))
                if self.client_data.classes:
                    errors.append(
                        (class_logits(outputs).argmax(1) != targets).double().cpu().numpy()
                    )
        return np.concatenate(losses), np.concatenate(errors) if self.client_data.classes else None

    def evaluate(self, request: Evaluate) -> Reply:
        """Without the gradient, which would cost more than the training does."""
        assert request.buffers is not None
        shards, buffers, loss = self.client_data.training, request.buffers, np.zeros(len(request.x))
        weights, everyone = request.weights[self.held], range(len(self.ids))

        def scores(lane: int, examples: Examples, clients: range) -> tuple[Floats, Floats | None]:
            self._loaded(self.net.tensor(request.x[lane]), buffers[lane], training=False)
            return self._scores(examples, clients)

        for lane, x in enumerate(request.x):
            losses, _ = scores(lane, self.training, everyone if shards.starts.any() else range(1))
            loss[lane] = shards.row_weights(weights) @ losses + weights.sum() * self.l2 / 2 * x @ x
        return {"loss": loss} | self.client_data.tested(
            request, lambda lane: scores(lane, self.test or self.training, everyone)
        )
