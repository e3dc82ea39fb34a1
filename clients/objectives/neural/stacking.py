"""Many batches through a module in one call, with `torch.func`.

Each batch still gets its own call of the user's loss, so nothing is assumed of that.
"""

from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.func import functional_call

from clients.objectives.neural import channels_last
from clients.objectives.neural.dropout import Seeds, vmap_with_dropout
from clients.objectives.neural.flat import Flat, as_numbers
from clients.objectives.neural.items import Batch
from clients.objectives.neural.task import Task
from clients.support.arrays import Floats


def fused_gradient(
    net: Flat, task: Task, batches: Batch, scales: Tensor, seeds: Seeds, last: bool
) -> Tensor:
    """Return the scaled sum of the batches' gradients, all at the module's own parameters.

    Convolutions have their channels `last` if asked.
    """
    loss = partial(channels_last.loss if last else Task.loss, task, net.module)
    losses = vmap_with_dropout(loss, seeds, batches).reshape(-1)
    return net.joined(net.gradients(losses.to(scales) @ scales))


def stacked_gradients(
    net: Flat, task: Task, batches: Batch, vectors: Tensor, seeds: Seeds, buffers: Floats
) -> tuple[Tensor, Floats]:
    """Return each batch's gradient at its own row of `vectors` and `buffers`, and its buffers after."""

    def loss(own: list[Tensor], batch: Batch) -> tuple[Tensor, list[Tensor]]:
        named = dict(zip(net.names + net.buffer_names, own, strict=True))
        outputs = functional_call(net.module, named, batch.args, batch.kwargs)
        after = [named[name] for name in net.buffer_names]  # a layer may have replaced one
        return task.criterion_of(net.module)(outputs, batch.targets), after

    stacks = [view.contiguous().requires_grad_() for view in net.views(vectors)]
    losses, after = vmap_with_dropout(loss, seeds, stacks + net.as_buffers(buffers), batches)
    gradients = torch.autograd.grad(losses.sum(), stacks, materialize_grads=True)
    count = len(vectors)
    return (
        torch.cat([gradient.reshape(count, -1) for gradient in gradients], dim=1),
        np.hstack([buffers[:, :0], *(as_numbers(each).reshape(count, -1) for each in after)]),
    )
