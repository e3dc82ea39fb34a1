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
from clients.calls import DescentCall, GradientCall, Sums
from clients.cohort import Cohort, Reference
from clients.data.client_data import ClientData, drawn_places
from clients.noise import Noise
from clients.objectives.neural.examples import Examples, in_chunks
from clients.objectives.neural.networks import Flat
from clients.replies import Description, Evaluation
from clients.requests import Evaluate, Samples, Train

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
        held_out: dict[str, Examples],
        client_data: ClientData,
        l2: float,
        batch_size: int | None,
        random: bool,
    ) -> None:
        """`random` says whether a step may use torch's generator, as dropout and augmentation do."""
        self.module, self.criterion, self.training, self.held_out = (
            module,
            criterion,
            training,
            held_out,
        )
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

    def describe(self) -> Description:
        described = self.client_data.describe(np.ones(len(self.ids)), self.start)
        return replace(
            described, buffers=self.start_buffers, itemsize=self.net.vector.element_size()
        )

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
        self, call: GradientCall | DescentCall, buffers: Floats
    ) -> Iterator[tuple[int, int, int, float, Tensor]]:
        """Yield each turn's lane, client, count, weight and start, with the module ready for it."""
        turns = call.turns.listed(len(call.x))
        assert call.buffers is not None and turns.lanes is not None
        for lane in np.unique(turns.lanes).tolist():
            start, own = self.net.tensor(call.x[lane]), turns.take(turns.lanes == lane)
            for number, count, weight in zip(own.clients, own.counts, own.weights, strict=True):
                net = self._loaded(start, call.buffers[lane], training=True)
                yield lane, int(number) - self.ids.start, int(count), float(weight), start
                if buffers.size:
                    buffers[lane] += weight * net.buffers

    def _blank(self, call: GradientCall | DescentCall) -> tuple[Tensor, Floats]:
        total = torch.zeros(call.x.shape, dtype=torch.float64, device=self.net.vector.device)
        return total, np.zeros((len(call.x), len(self.start_buffers)))

    def has_kernel(self, request: Train) -> bool:
        return True

    def mean_gradient(self, call: GradientCall) -> Sums:
        (total, buffers), summed = self._blank(call), torch.zeros_like(self.net.vector)
        for lane, client, count, weight, _ in self._turns(call, buffers):
            self.add_gradients(summed.zero_(), np.ones(count), client, call.samples, lane)
            total[lane].add_(summed, alpha=weight / count)
        return Sums(total.cpu().numpy(), buffers=buffers)

    def descend(self, call: DescentCall) -> Sums:
        net, (total, buffers) = self.net, self._blank(call)
        iterates = torch.zeros_like(total[: 0 if call.averaging is None else None])
        for lane, client, _, weight, start in self._turns(call, buffers):
            if call.is_plain:
                self.add_gradients(
                    net.vector, -call.step[lane] * call.factors, client, call.samples, lane
                )
            else:
                for t in self._steps(call, client, lane):
                    if call.averaging is not None:
                        iterates[lane].add_(net.vector, alpha=weight * call.averaging[t])
            total[lane].add_(net.vector.sub_(start), alpha=-weight)
        return Sums(total.cpu().numpy(), iterates.cpu().numpy(), buffers=buffers)

    def _steps(self, call: DescentCall, client: int, lane: int) -> Iterator[int]:
        """Move the module with all the call's options, and yield before each step."""
        vector = self.net.vector
        momentum, prox = (
            0.0 if key is None else float(key[lane]) for key in (call.momentum, call.prox)
        )
        velocity, pull = torch.zeros_like(vector), -prox * vector
        if call.correction is not None:
            pull += self.net.tensor(call.correction[lane])
        for t, factor in enumerate(call.factors):
            yield t
            velocity.mul_(momentum).add_(pull).add_(vector, alpha=prox)
            sample = replace(call.samples, first=call.samples.first + t)
            self.add_gradients(velocity, np.ones(1), client, sample, lane)
            vector.sub_(velocity, alpha=float(call.step[lane] * factor))

    def _scores(self, examples: Examples, clients: Sequence[int]) -> tuple[Floats, Floats]:
        """Return for each row its chunk's mean loss, and its outputs."""
        losses, kept = [np.zeros(0)], []
        with (
            torch.no_grad(),
            seeded("evaluation", "torch", self.net.vector.device) if self.random else nullcontext(),
        ):
            for inputs, targets in (
                chunk for client in clients for chunk in in_chunks(examples, client)
            ):
                outputs = self.net.module(inputs)
                losses.append(np.full(len(targets), self.criterion(outputs, targets).item()))
                kept.append(outputs.reshape(len(targets), -1).double().cpu().numpy())
        return np.concatenate(losses), np.concatenate(
            kept or [np.zeros((0, self.client_data.classes or 1))]
        )

    def evaluate(self, request: Evaluate) -> Evaluation:
        """The gradient is left out, as it would cost more than the training does."""
        assert request.buffers is not None
        shards, buffers, loss = self.client_data.training, request.buffers, np.zeros(len(request.x))
        weights, everyone = request.weights[self.held], range(len(self.ids))

        def scores(lane: int, examples: Examples, clients: range) -> tuple[Floats, Floats]:
            self._loaded(self.net.tensor(request.x[lane]), buffers[lane], training=False)
            return self._scores(examples, clients)

        for lane, x in enumerate(request.x):
            losses, _ = scores(lane, self.training, everyone if shards.starts.any() else range(1))
            loss[lane] = shards.row_weights(weights) @ losses + weights.sum() * self.l2 / 2 * x @ x
        tallies = self.client_data.tallies(
            request, self.held, lambda role, lane: scores(lane, self.held_out[role], everyone)
        )
        return Evaluation(loss, held_out=tallies)
