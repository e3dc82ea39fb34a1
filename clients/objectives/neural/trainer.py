"""One client's steps on a module, one batch after another."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from clients.data.drawing import Batches
from clients.objectives.neural import isolation
from clients.objectives.neural.descent import descent, step_sizes
from clients.objectives.neural.examples import Examples, Tensors
from clients.objectives.neural.faults import excusing_divergence
from clients.objectives.neural.flat import Flat, as_real
from clients.objectives.neural.profile import Profile
from clients.objectives.neural.task import Task
from clients.protocol.calls import DescentCall
from clients.protocol.requests import Samples
from clients.support import streams
from clients.support.arrays import Floats, Ints
from clients.support.global_generators import seeded
from clients.support.noise import Noise

_SAMPLES_DRAWN_AT_ONCE = 256


class Turn(NamedTuple):
    samples: Samples
    lane: int
    client: int
    """The client's number in the whole federation."""


def sample_seed(samples: Samples, lane: int, client: int, index: int) -> tuple[str, str]:
    """Return the stream and purpose of what the model draws on a sample."""
    return samples.stream, f"torch {samples.trials[lane]} {client} {index}"


@dataclass(frozen=True)
class Trainer:
    module: nn.Module
    task: Task
    profile: Profile
    examples: Examples
    first_client: int
    batches: Batches | None
    l2: float
    noise: Noise
    copies: dict[int, Flat] = field(default_factory=dict)

    @property
    def net(self) -> Flat:
        """This thread's copy of the module."""
        isolation.use_one_thread()
        if (thread := threading.get_ident()) not in self.copies:
            self.copies[thread] = Flat(self.module, self.profile.every_buffer)
        return self.copies[thread]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"copies": {}}

    def rows(self, samples: Samples, lanes: Any, clients: Any, indices: Any) -> Ints:
        """Return the row numbers of samples, on a new last axis. The arguments broadcast."""
        assert self.batches
        own = clients - self.first_client
        places = self.batches.places(samples, lanes, clients, indices, self.examples.sizes[own])
        return self.examples.starts[own, None] + places

    def batches_of_each(
        self, samples: Samples, lanes: Any, clients: Any, count: int
    ) -> Iterator[Ints]:
        """Yield the row numbers of the next samples, of one turn or of an array of them."""
        end = samples.first + count
        for first in range(samples.first, end, _SAMPLES_DRAWN_AT_ONCE):
            indices = np.arange(first, min(first + _SAMPLES_DRAWN_AT_ONCE, end))
            yield from self.rows(
                samples, lanes, clients, indices.reshape(-1, *[1] * np.ndim(lanes))
            )

    def rows_of_each(self, turn: Turn, count: int) -> Iterable[Ints]:
        """Return the row numbers of a turn's next samples, which without batches have all its rows."""
        if self.batches:
            return self.batches_of_each(*turn, count)
        own = turn.client - self.first_client
        return repeat(self.examples.starts[own] + np.arange(self.examples.sizes[own]), count)

    def add_gradients(
        self, total: Tensor, scales: Floats, turn: Turn, drawn: Iterable[Ints]
    ) -> None:
        """Add scales[t] times the gradient on drawn[t]. Added to the module's vector, that is SGD."""
        net, samples = self.net, turn.samples
        views, trial = net.views(total), samples.trials[turn.lane : turn.lane + 1]
        pairs = zip(scales.tolist(), drawn, strict=True)
        for index, (scale, rows) in enumerate(pairs, samples.first):
            gradients = self.gradients(net, rows, *sample_seed(*turn, index))
            if self.l2:
                gradients = torch._foreach_add(gradients, net.views(net.vector), alpha=self.l2)
            if self.noise.kind != "none":
                key = streams.stream_key(samples.stream, "noise")
                noise = self.noise.draw(key, trial, turn.client, index, len(total))[0]
                gradients = torch._foreach_add(gradients, net.views(net.tensor(noise)))
            torch._foreach_add_(views, gradients, alpha=scale)

    def gradients(self, net: Flat, rows: Ints, stream: str, purpose: str) -> Any:
        """Return each parameter's gradient on these rows.

        The generators are given back as early as may be, since other threads wait for them.
        """
        profile = self.profile
        with ExitStack() as generators:
            if profile.random or not isinstance(self.examples, Tensors):
                generators.enter_context(seeded(stream, purpose))
            batch = self.examples.take(rows)
            with excusing_divergence(net, batch):
                loss = self.task.loss(net.module, batch)
                if not profile.recomputes:
                    generators.close()
                gradients = net.gradients(loss)
        return [as_real(each).to(net.vector) for each in gradients] if net.is_mixed else gradients

    def descend(self, call: DescentCall, turn: Turn) -> Tensor | None:
        """Move the module by the call's steps, and return the weighted sum of its iterates if asked."""
        net, lane, drawn = self.net, turn.lane, self.rows_of_each(turn, len(call.factors))
        if call.is_plain:
            self.add_gradients(net.vector, -step_sizes(call, lane, net.vector), turn, drawn)
            return None
        iterates = None if call.averaging is None else net.zero_sum().double()
        steps = zip(descent(call, lane, net.vector), drawn, strict=True)
        for t, ((total, factor), rows) in enumerate(steps):
            if iterates is not None and call.averaging is not None:
                iterates.add_(net.vector, alpha=call.averaging[t])
            samples = replace(call.samples, first=call.samples.first + t)
            self.add_gradients(total, np.full(1, factor), turn._replace(samples=samples), [rows])
        return iterates
