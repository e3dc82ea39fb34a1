"""Copies of any module, with what `copy.deepcopy` refuses or gets wrong."""

import copy
import sys
from functools import partial
from types import CellType, FunctionType
from typing import Any

import torch
from torch import nn
from torch.nn.utils import parametrize
from torch.utils._pytree import tree_leaves

from clients.support import process_settings

_COMPILED = "_orig_mod"
"""The attribute under which `torch.compile` holds the module itself."""
_TORCHS_OWN = set(vars(nn.Module()))


def working_copy(module: nn.Module, shares_frozen: bool = True) -> nn.Module:
    """Return a copy. It may share the frozen parameters, which can be most of a model."""
    copies: dict[int, Any] = {
        id(p): p for p in module.parameters() if shares_frozen and not p.requires_grad
    }
    for value in (leaf for layer in module.modules() for leaf in _attributes(layer)):
        if not torch.is_tensor(value):
            if not isinstance(value, nn.Module) and not _can_be_copied(value):
                copies[id(value)] = value  # such as a lock or an open file
        elif not value.is_leaf:  # weight norm and pruning work it out anew in each forward pass
            copies[id(value)] = value.detach().clone()
    made = copy.deepcopy(module, copies)
    for parameter in made.parameters():
        if not parameter.is_leaf:  # TorchScript's copies stay in the original's graph
            parameter.detach_().requires_grad_()
    for layer in made.modules():
        tables: list[Any] = [vars(layer), layer._forward_hooks, layer._forward_pre_hooks]
        for table in tables:
            for name, value in table.items():
                if isinstance(value, FunctionType):
                    table[name] = _rebound(value, copies)
    return made


def plain_copy(module: nn.Module, shares_frozen: bool) -> nn.Module:
    """Return a copy without the wrappers of `torch.compile`, which Ray can send to its workers.

    A compiled graph is tied to one copy's parameters, and each thread has a copy of its own.
    """
    if "torch._dynamo" in sys.modules:
        process_settings.restore.enter_context(torch.compiler.set_stance("force_eager"))
    holder = nn.ModuleList([working_copy(module, shares_frozen)])
    for layer in list(holder.modules()):
        for name, child in layer._modules.items():
            layer._modules[name] = getattr(child, _COMPILED, child)
        if parametrize.is_parametrized(layer):  # its class refuses to be pickled
            own, names = type(layer), getattr(layer, "parametrizations", ())
            weights = {name: property(partial(_parametrized, name)) for name in names}
            layer.__class__ = type(own.__name__, own.__bases__, weights)
    return holder[0]


def plain_name(name: str) -> str:
    """Return the name of an entry of a state_dict, as it is without `torch.compile`."""
    return name.replace(f"{_COMPILED}.", "")


def _parametrized(name: str, layer: Any) -> torch.Tensor:
    return layer.parametrizations[name]()


def _attributes(layer: nn.Module) -> list[Any]:
    return tree_leaves([value for name, value in vars(layer).items() if name not in _TORCHS_OWN])


def _can_be_copied(value: Any) -> bool:
    try:
        copy.copy(value)
    except TypeError:
        return False
    return True


def _rebound(function: FunctionType, copies: dict[int, Any]) -> FunctionType:
    """Return a function that uses the copy's layers, where a lambda would use the original's."""
    try:
        held = [cell.cell_contents for cell in function.__closure__ or ()]
    except ValueError:  # one of its variables was never assigned
        return function
    defaults = function.__defaults__ or ()
    if not any(id(value) in copies for value in (*held, *defaults)):
        return function
    cells = tuple(CellType(copies.get(id(value), value)) for value in held)
    moved = tuple(copies.get(id(value), value) for value in defaults)
    made = FunctionType(function.__code__, function.__globals__, None, moved, cells)
    made.__kwdefaults__ = function.__kwdefaults__
    return made
