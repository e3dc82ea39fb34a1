"""Refusing a run in which every gradient is zero."""

import itertools
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from clients.objectives.neural.faults import Diverged, blaming, excusing_divergence
from clients.objectives.neural.flat import Flat
from clients.objectives.neural.items import Batch, Ragged
from clients.objectives.neural.task import Task
from clients.objectives.neural.trainer import Trainer
from clients.support import streams
from clients.support.errors import DataError
from clients.support.global_generators import seeded

_BATCHES_TRIED = 200
_LARGER_BATCH = 64


def require_path(net: Flat, task: Task, batch: Batch, originals: Sequence[Tensor]) -> None:
    """Refuse a loss that does not depend on the parameters, or does on their `originals`."""
    net.load(net.vector, None, training=True)
    loss = task.loss(net.module, batch)
    if not loss.requires_grad:
        raise DataError(
            "has no gradient, so nothing would be learned. Look for detach, argmax, no_grad or "
            "NumPy between the model's parameters and the loss.",
            "objective.loss",
        )
    if originals and any(
        g is not None for g in torch.autograd.grad(loss, originals, allow_unused=True)
    ):
        raise DataError(
            "its layers are reached through an outer variable, and clients train copies of it. "
            "Reach them through self, and give the loss what it needs among the outputs.",
            "objective.model",
        )


def require_gradient(trainer: Trainer, start: Tensor) -> None:
    """Refuse a start from which no batch moves the model. The trainer must have all the clients."""
    size = trainer.batches.size if trainer.batches else None
    net = Flat(trainer.module, trainer.profile.every_buffer)
    if _has_gradient(trainer, net, start, size):
        return
    if size and _has_gradient(trainer, net, start, max(4 * size, _LARGER_BATCH)):
        raise DataError(
            f"is {size}, and on batches so small every gradient is zero: the loss compares rows "
            "with each other. Raise it, or use `batch_size: full`.",
            "batch_size",
        )
    if _has_gradient(trainer, net, net.perturbed(1), size):
        raise DataError(
            "every gradient is zero at the start, so nothing would be learned. Weights of zero, "
            "dead ReLUs and saturated outputs do that. Start from other weights, or scale the inputs.",
            "objective.model",
        )
    raise DataError(
        "every gradient is zero, whatever the weights, so nothing would be learned. Look for a "
        "step without a slope, such as round or sign, and for labels that the loss ignores.",
        "objective.loss",
    )


def _has_gradient(trainer: Trainer, net: Flat, x: Tensor, size: int | None) -> bool:
    examples, key = trainer.examples, streams.stream_key("standstill", "rows")
    clients = range(len(examples.sizes))
    count = max(len(clients), _BATCHES_TRIED) if size else len(clients)
    for index, client in zip(range(count), itertools.cycle(clients)):
        held, places = examples.sizes[client], np.arange(size or examples.sizes[client])
        if size:
            places = (held * streams.fractions(key, 0, index, places, 0)).astype(np.int64)
        net.load(x, None, training=True)
        try:
            with (
                seeded("standstill", str(index)),
                blaming(trainer.first_client + client, "tried out"),
            ):
                batch = examples.take(examples.starts[client] + places)
                with excusing_divergence(net, batch):
                    loss = trainer.task.loss(net.module, batch)
                    gradients = net.gradients(loss)
        except Ragged:  # there is no larger batch
            return False
        except Diverged:
            return True
        if any(gradient.any() for gradient in gradients):
            return True
    return False
