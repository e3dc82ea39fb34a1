"""Trying a fast path beside the plain one, on a few batches."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import vmap

from clients.objectives.neural import stacking
from clients.objectives.neural.dropout import MasksInOrder, Seeds
from clients.objectives.neural.examples import Examples
from clients.objectives.neural.flat import Flat, as_numbers
from clients.objectives.neural.task import Task
from clients.support.arrays import Floats, Ints
from clients.support.global_generators import generator_states, seeded

_NUDGE = 0.01
"""How far parameters are moved first. A layer that starts at zero would hide those before it."""
_MAGNIFIED = 2.0**20
"""A factor on the plain loss. It cancels exactly, unless the backward pass clips or normalizes."""


@dataclass(frozen=True)
class Trial:
    """A copy of the module, and a batch for each row of `rows`."""

    net: Flat
    task: Task
    examples: Examples
    rows: Ints
    random: bool

    @property
    def seeds(self) -> Seeds:
        return [("trial", str(index)) for index in range(len(self.rows))]

    def one_by_one(self) -> tuple[Tensor, Floats]:
        """Return each batch's gradient, and the buffers that it leaves."""
        net, before, gradients, buffers = self.net, self.net.buffers, [], []
        for rows, seed in zip(self.rows, self.seeds, strict=True):
            with seeded(*seed), MasksInOrder():
                loss = self.task.loss(net.module, self.examples.take(rows))
            gradients.append(net.joined(net.gradients(_MAGNIFIED * loss)) / _MAGNIFIED)
            buffers.append(net.buffers)
            net.buffers = before
        return torch.stack(gradients), np.stack(buffers)


Pairs = list[tuple[Tensor | Floats, Tensor | Floats]]
"""Results of a fast path, each with the plain one's."""


def agrees(
    module: nn.Module,
    task: Task,
    examples: Examples,
    random: bool,
    path: Callable[[Trial], Pairs],
    rows: Ints,
) -> bool:
    net = Flat(module)
    net.load(net.perturbed(_NUDGE), None, training=path is not in_eval)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "There is a performance drop")
            pairs = path(Trial(net, task, examples, rows, random))
    except Exception:  # torch.func cannot follow the code, as with a branch on a value
        return False
    numbers = ([as_numbers(torch.as_tensor(each)) for each in pair] for pair in pairs)
    return all(np.linalg.norm(a - b) <= 1e-4 * np.linalg.norm(b) for a, b in numbers)


def fused(trial: Trial, channels_last: bool = False) -> Pairs:
    net, (plain, _) = trial.net, trial.one_by_one()
    batches, scales = trial.examples.take(trial.rows), net.vector.new_ones(len(plain))
    with _only_masks_drawn(trial) as seeds:
        fast = stacking.fused_gradient(net, trial.task, batches, scales, seeds, channels_last)
    return [(fast, plain.sum(0))]


def stacked(trial: Trial) -> Pairs:
    net, plain, count = trial.net, trial.one_by_one(), len(trial.rows)
    vectors, buffers = net.vector.repeat(count, 1), np.tile(net.buffers, (count, 1))
    net.load(0 * net.vector, buffers[0] + 1, training=True)  # shows up any use of its own
    with _only_masks_drawn(trial) as seeds:
        batches = trial.examples.take(trial.rows)
        fast = stacking.stacked_gradients(net, trial.task, batches, vectors, seeds, buffers)
    return list(zip(fast, plain, strict=True))


@torch.no_grad()
def in_eval(trial: Trial) -> Pairs:
    loss, take = partial(trial.task.loss, trial.net.module), trial.examples.take
    return [(vmap(loss)(take(trial.rows)), torch.stack([loss(take(own)) for own in trial.rows]))]


@contextmanager
def _only_masks_drawn(trial: Trial) -> Iterator[Seeds]:
    """Yield the masks' seeds. A draw from NumPy or Python would be one for all the batches."""
    before = generator_states()
    yield trial.seeds if trial.random else ()
    if generator_states() != before:
        raise RuntimeError("the model draws more than dropout's masks")
