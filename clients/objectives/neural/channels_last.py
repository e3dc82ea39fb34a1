"""Convolutions with their channels last in memory, where max-pooling is several times as fast.

Only fused batches take this layout. Under `vmap` no branch depends on a value, so one trial shows
whether the model's code minds it.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from clients.objectives.neural.items import Batch
from clients.objectives.neural.task import Task

_PACK = 8
"""The channels that one instruction pools. Any that are left over go one by one."""


def may_gain(task: Task, module: nn.Module, batch: Batch) -> bool:
    """Return whether the model max-pools in this layout. Other layers gain nothing, or lose."""
    if not any(isinstance(layer, nn.Conv2d) for layer in module.modules()):
        return False
    try:
        with _ChannelsLast() as mode:
            task.loss(module, batch)
    except Exception:  # as from `view` on a convolution's outputs
        return False
    return mode.has_pooled


def loss(task: Task, module: nn.Module, batch: Batch) -> Tensor:
    with _ChannelsLast():
        return task.loss(module, batch)


class _ChannelsLast(TorchFunctionMode):
    has_pooled = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.conv2d and len(args[1]) % _PACK == 0:  # its outputs follow its weights
            args = (args[0], args[1].to(memory_format=torch.channels_last), *args[2:])
        found = func(*args, **kwargs or {})
        if func in (nn.functional.max_pool2d, torch.max_pool2d) and not found.is_contiguous():
            self.has_pooled = True
            return found.contiguous()  # a `view` often comes next
        return found
