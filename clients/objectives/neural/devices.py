"""Calling a loss beside a CUDA device.

There, a probability outside [0, 1] or a label out of range fails an assertion in a kernel, after
which the process cannot use the device again. On the CPU it is an ordinary error.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

_CPU = torch.device("cpu")
_IN_PLACE = [
    f"__{name}__" for name in ("setitem", "iadd", "isub", "imul", "itruediv", "iand", "ior")
]


def guarded(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Call the function with its CPU tensors, such as class weights, moved where the others are."""
    with _Guarded():
        return function(*args, **kwargs)


def on_cpu(function: Callable[..., Any], *args: Any) -> Any:
    """Call the function with every operation on the CPU, so that its arguments may be invalid."""
    with _OnCpu():
        return function(*args)


def moved(tree: Any, device: torch.device = _CPU) -> Any:
    return tree_map_only(Tensor, lambda tensor: tensor.to(device), tree)


class _OnCpu(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return _unless_there(func(*_unless_there(args), **_unless_there(kwargs or {})))


def _unless_there(tree: Any) -> Any:
    """Return it on the CPU. What is there already keeps its own types, as `torch.Size` must."""
    return moved(tree) if _devices(tree) - {_CPU} else tree


class _Guarded(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, getattr(func, "__name__", "")
        if len(devices := _devices([args, kwargs])) > 1 and name not in ("to", "type_as"):
            in_place = name in _IN_PLACE or (name.endswith("_") and not name.endswith("__"))
            written = args[0] if in_place and torch.is_tensor(args[0]) else None
            device = (devices - {_CPU}).pop() if written is None else written.device
            args, kwargs = moved((args, kwargs), device)
        if func is functional.binary_cross_entropy:
            for role, values in zip(("input", "target"), args, strict=False):
                if not ((values >= 0) & (values <= 1)).all():
                    raise RuntimeError(f"all elements of {role} should be between 0 and 1")
        return func(*args, **kwargs)


def _devices(tree: Any) -> set[torch.device]:
    return {leaf.device for leaf in tree_leaves(tree) if torch.is_tensor(leaf)}
