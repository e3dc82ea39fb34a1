"""Profiling a model on a few trial steps: its randomness, its size, and its fast paths."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import vmap
from torch.utils._pytree import tree_leaves

from clients.objectives.neural import stacking
from clients.objectives.neural.examples import Examples, Tensors
from clients.objectives.neural.faults import watch_outputs
from clients.objectives.neural.flat import Flat, as_numbers
from clients.objectives.neural.reduction import Splitting, try_splitting
from clients.objectives.neural.task import Task
from clients.support.arrays import Ints
from clients.support.global_generators import generator_states

_VALUES_FUSED = 2**20
"""The most activations of fused batches. More would leave the cache, and gain nothing."""
_VALUES_EVALUATED = 2**24
_MOST_ROWS_EVALUATED, _MOST_ROWS_SPLIT = 2048, 64
_MOST_STACKED_DIM, _MOST_STACKED_VALUES = 6000, 2**14


@dataclass(frozen=True)
class Profile:
    """How a model behaves.

    Attributes:
        random: Whether a training step draws random numbers, as dropout does.
        random_in_eval: Whether evaluation draws random numbers.
        recomputes: Whether the backward pass runs layers again, as checkpointing does.
        every_buffer: Whether training changes a buffer that would count as a constant.
        values_a_row: The number of activations of one row.
        fuses: Whether several batches may be trained on in one call, at the same parameters.
        stacks: Whether they may each have their own parameters, and that is quicker.
        fuses_in_eval: Whether several batches may be evaluated in one call.
    """

    random: bool
    random_in_eval: bool
    recomputes: bool
    every_buffer: bool
    values_a_row: int
    splitting: Splitting
    fuses: bool
    stacks: bool
    fuses_in_eval: bool

    @property
    def rows_fused(self) -> int:
        return _VALUES_FUSED // self.values_a_row

    @property
    def rows_evaluated(self) -> int:
        return min(max(_VALUES_EVALUATED // self.values_a_row, 1), _MOST_ROWS_EVALUATED)


def profile_model(module: nn.Module, task: Task, examples: Examples, rows: Ints) -> Profile:
    """Return the module's profile, from a batch of these rows. The generators must be seeded."""
    net, batch, sizes = Flat(module, every_buffer=True), examples.take(rows), list[int]()
    moving, start = Flat(module).buffer_names, net.vector.clone()
    constants = {n: b.clone() for n, b in net.module.named_buffers() if n not in moving}

    def count(layer: Any, inputs: Any, outputs: Any) -> None:
        sizes.extend(leaf.numel() for leaf in tree_leaves(outputs) if torch.is_tensor(leaf))

    leaves = (layer for layer in net.module.modules() if not any(layer.children()))
    hooks = watch_outputs(leaves, count)
    net.load(start, None, training=True)
    before = generator_states()
    loss = task.loss(net.module, batch)
    random, forward = start.is_cuda or before != generator_states(), len(sizes)
    values = sum(sizes) + sum(leaf.numel() for leaf in tree_leaves(batch) if torch.is_tensor(leaf))
    net.gradients(loss)
    recomputes = start.is_cuda or len(sizes) > forward
    for hook in hooks:
        hook.remove()
    every_buffer = any(not torch.equal(b, net.module.get_buffer(n)) for n, b in constants.items())
    net.realias()
    keeps_parameters = torch.equal(net.vector, start)

    net.load(start, None, training=False)
    before = generator_states()
    with torch.no_grad():
        task.loss(net.module, batch)
    random_in_eval = before != generator_states()

    # Half precision rounds too coarsely for two paths to agree.
    able = isinstance(examples, Tensors) and start.element_size() >= 4 and keeps_parameters
    able = able and values < _VALUES_FUSED and not net.is_mixed
    trains = able and not (random or recomputes or moving or every_buffer)
    small = len(start) <= _MOST_STACKED_DIM and values <= _MOST_STACKED_VALUES
    convolves = any(isinstance(layer, nn.modules.conv._ConvNd) for layer in module.modules())
    agrees = partial(
        _agrees, module, task, examples, np.stack([rows, (rows + 1) % (rows.max() + 1)])
    )
    values_a_row = max(values // len(rows), 1)
    spread = examples.spread(0, min(max(_VALUES_EVALUATED // values_a_row, 5), _MOST_ROWS_SPLIT))
    return Profile(
        *(random, random_in_eval, recomputes, every_buffer, values_a_row),
        try_splitting(Flat(module), task, examples, spread),
        fuses=trains and agrees(_fused),
        stacks=trains and small and not convolves and agrees(_stacked),
        fuses_in_eval=able and not random_in_eval and agrees(_in_eval),
    )


Trial = Callable[[Flat, Task, Examples, Ints], tuple[Tensor, Tensor]]
"""A function that puts a few batches through a fast path and the plain one, and returns both."""


def _agrees(module: nn.Module, task: Task, examples: Examples, rows: Ints, trial: Trial) -> bool:
    net = Flat(module)
    net.load(net.vector, None, training=trial is not _in_eval)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "There is a performance drop")
            fast, plain = map(as_numbers, trial(net, task, examples, rows))
    except Exception:  # torch.func cannot follow the code, as with a branch on a value
        return False
    return bool(np.linalg.norm(fast - plain) <= 1e-4 * np.linalg.norm(plain))


def _plain(net: Flat, task: Task, examples: Examples, rows: Ints) -> Tensor:
    losses = (task.loss(net.module, examples.take(own)) for own in rows)
    return torch.stack([net.joined(net.gradients(loss)) for loss in losses])


def _fused(net: Flat, task: Task, examples: Examples, rows: Ints) -> tuple[Tensor, Tensor]:
    plain, scales = _plain(net, task, examples, rows), net.vector.new_ones(len(rows))
    return stacking.fused_gradient(net, task, examples.take(rows), scales), plain.sum(0)


def _stacked(net: Flat, task: Task, examples: Examples, rows: Ints) -> tuple[Tensor, Tensor]:
    plain, vectors = _plain(net, task, examples, rows), net.vector.repeat(len(rows), 1)
    net.vector.zero_()  # shows up any use of the module's own parameters
    return stacking.stacked_gradients(net, task, examples.take(rows), vectors), plain


@torch.no_grad()
def _in_eval(net: Flat, task: Task, examples: Examples, rows: Ints) -> tuple[Tensor, Tensor]:
    loss = partial(task.loss, net.module)
    return vmap(loss)(examples.take(rows)), torch.stack([loss(examples.take(own)) for own in rows])
