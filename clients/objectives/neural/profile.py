"""Profiling a model on a few trial steps: its randomness, its size, and its fast paths."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils._pytree import tree_leaves

from clients.objectives.neural import agreement, channels_last
from clients.objectives.neural.examples import Examples, Tensors
from clients.objectives.neural.faults import watch_outputs
from clients.objectives.neural.flat import Flat
from clients.objectives.neural.own_state import has_own_state
from clients.objectives.neural.reduction import Splitting, try_splitting
from clients.objectives.neural.task import Task
from clients.support.arrays import Ints
from clients.support.global_generators import generator_states

_VALUES_FUSED = 2**20
"""The most activations of fused batches. More would leave the cache, and gain nothing."""
_VALUES_FUSED_CHANNELS_LAST = 2**22
"""The same for convolutions in that layout, whose calls cost more to begin."""
_VALUES_EVALUATED = 2**24
_MOST_ROWS_EVALUATED, _MOST_ROWS_SPLIT = 2048, 64
_MOST_STACKED_DIM, _MOST_STACKED_VALUES = 6000, 2**14
_ROWS_OF_IMAGES = 4
"""The rows on which layouts are compared. Among more, rounding would often tip a ReLU or a maximum."""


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
        channels_last: Whether fused batches are convolved in that layout.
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
    channels_last: bool

    @property
    def rows_fused(self) -> int:
        most = _VALUES_FUSED_CHANNELS_LAST if self.channels_last else _VALUES_FUSED
        return most // self.values_a_row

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
    able, fits = able and not net.is_mixed, values < _VALUES_FUSED
    trains = able and not (recomputes or every_buffer or has_own_state(module, task, batch))
    numbers = len(start) + sum(net.module.get_buffer(name).numel() for name in moving)
    small = numbers <= _MOST_STACKED_DIM and values <= _MOST_STACKED_VALUES
    convolves = any(isinstance(layer, nn.modules.conv._ConvNd) for layer in module.modules())
    values_a_row = max(values // len(rows), 1)
    spread = examples.spread(0, min(max(_VALUES_EVALUATED // values_a_row, 5), _MOST_ROWS_SPLIT))
    splitting = try_splitting(Flat(module), task, examples, spread)

    two = np.stack([rows, (rows + 1) % (rows.max() + 1)])
    agrees = partial(agreement.agrees, module, task, examples, random)
    net.load(start, None, training=True)
    may_fuse = trains and not moving
    last = (
        may_fuse
        and start.dtype == torch.float32
        and channels_last.may_gain(task, net.module, batch)
    )
    last = last and agrees(partial(agreement.fused, channels_last=True), two[:, :_ROWS_OF_IMAGES])
    return Profile(
        *(random, random_in_eval, recomputes, every_buffer, values_a_row, splitting),
        fuses=last or (may_fuse and fits and agrees(agreement.fused, two)),
        stacks=trains and small and not convolves and agrees(agreement.stacked, two),
        fuses_in_eval=able and fits and not random_in_eval and agrees(agreement.in_eval, two),
        channels_last=last,
    )
