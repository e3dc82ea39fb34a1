"""Errors inside a user's model, loss or Dataset: whose they are, and which are divergence."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves
from torch.utils.hooks import RemovableHandle

from clients.objectives.neural.flat import Flat
from clients.objectives.neural.items import Batch
from clients.support import plugins
from clients.support.errors import DataError

_HUGE = 1e8


class Diverged(Exception):
    """The model's numbers have blown up, and its code has failed on them."""


@contextmanager
def blaming(client: int, doing: str) -> Iterator[None]:
    """Turn an error into a message with the client's number, and the user's line if it has one."""
    try:
        yield
    except (DataError, Diverged, MemoryError):
        raise
    except Exception as error:
        place = plugins.users_line(error)
        culprit = f"{place}, raised" if place else "the model or its loss raised"
        raise DataError(
            f"{culprit} {type(error).__name__} as client {client} was {doing}: {error}", "objective"
        ) from error


@contextmanager
def excusing_divergence(net: Flat, batch: Batch) -> Iterator[None]:
    """Raise `Diverged` for an error, such as BCELoss's on NaN, if the model has blown up."""
    try:
        yield
    except Exception:
        if _has_blown_up(net.vector) or _a_layer_has_blown_up(net, batch):
            raise Diverged from None
        raise
    finally:
        net.realias()


def watch_outputs(layers: Iterable[nn.Module], hook: Callable[..., None]) -> list[RemovableHandle]:
    """Put a forward hook on each layer that takes one, as TorchScript does not."""
    plain = (layer for layer in layers if not isinstance(layer, torch.jit.ScriptModule))
    return [layer.register_forward_hook(hook) for layer in plain]


def _has_blown_up(values: Tensor) -> bool:
    return not bool((values.abs() <= min(_HUGE, torch.finfo(values.dtype).max)).all())


@torch.no_grad()
def _a_layer_has_blown_up(net: Flat, batch: Batch) -> bool:
    """Return whether a layer's outputs on this batch have blown up.

    Only layers with trained parameters count, since masks elsewhere may well be −∞.
    """
    seen: list[bool] = []

    def note(layer: Any, inputs: Any, outputs: Any) -> None:
        tensors = filter(torch.is_tensor, tree_leaves(outputs))
        seen.extend(_has_blown_up(each) for each in tensors if each.is_floating_point())

    trained = (m for m in net.module.modules() if any(p.requires_grad for p in m.parameters(False)))
    hooks = watch_outputs(trained, note)
    with suppress(Exception):
        batch.outputs(net.module)
    for hook in hooks:
        hook.remove()
    return any(seen)
