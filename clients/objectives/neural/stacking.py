"""Many batches through a module in one call, with `torch.func`.

Each batch still gets its own call of the user's loss, so nothing is assumed of that.
"""

from functools import partial

import torch
from torch import Tensor
from torch.func import functional_call, vmap

from clients.objectives.neural.flat import Flat
from clients.objectives.neural.items import Batch
from clients.objectives.neural.task import Task


def fused_gradient(net: Flat, task: Task, batches: Batch, scales: Tensor) -> Tensor:
    """Return the scaled sum of the batches' gradients, all at the module's own parameters."""
    losses = vmap(partial(task.loss, net.module))(batches).reshape(-1)
    return net.joined(net.gradients(losses.to(scales) @ scales))


def stacked_gradients(net: Flat, task: Task, batches: Batch, vectors: Tensor) -> Tensor:
    """Return the gradient of each batch at its own row of `vectors`."""

    def loss(own: list[Tensor], batch: Batch) -> Tensor:
        named = dict(zip(net.names, own, strict=True))
        outputs = functional_call(net.module, named, batch.args, batch.kwargs)
        return task.criterion_of(net.module)(outputs, batch.targets)

    stacks = [view.contiguous().requires_grad_() for view in net.views(vectors)]
    total = vmap(loss)(stacks, batches).sum()
    gradients = torch.autograd.grad(total, stacks, materialize_grads=True)
    return torch.cat([gradient.reshape(len(vectors), -1) for gradient in gradients], dim=1)
