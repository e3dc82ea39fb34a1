"""Dropout under `vmap`, where each batch gets the masks that it would draw alone."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.func import vmap
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from clients.support import streams

Seeds = Sequence[tuple[str, str]]
"""The stream and purpose under which each batch would be `seeded`. Empty if nothing is drawn."""


def torch_seed(stream: str, purpose: str) -> int:
    """Return the seed that `seeded` gives torch's global generator."""
    high, low = streams.stream_key(stream, purpose)
    return high << 31 ^ low


def vmap_with_dropout(function: Callable[..., Any], seeds: Seeds, *arguments: Any) -> Any:
    """Return `vmap(function)(*arguments)`. Any other draw of torch's is an error, as there."""
    if not seeds:
        return vmap(function)(*arguments)
    generators = [torch.Generator().manual_seed(torch_seed(*seed)) for seed in seeds]

    def masked(index: Tensor, *own: Any) -> Any:
        with _OwnMasks(index, generators):
            return function(*own)

    return vmap(masked)(torch.arange(len(seeds)), *arguments)


class MasksInOrder(TorchFunctionMode):
    """Refuses dropout on transposed values. Alone, torch fills their mask in memory's order."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        drops = func is functional.dropout and kwargs["training"] and kwargs["p"]
        if drops and not torch.empty_like(args[0]).is_contiguous():
            raise RuntimeError("the mask would be drawn in another order")
        return func(*args, **kwargs or {})


class _OwnMasks(TorchFunctionMode):
    def __init__(self, index: Tensor, generators: list[torch.Generator]) -> None:
        self.index, self.generators = index, generators

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (functional.dropout, functional.dropout2d):
            return self._dropped(func, *args, **kwargs)
        return func(*args, **kwargs or {})

    def _dropped(self, func: Any, values: Tensor, p: float, training: bool, inplace: bool) -> Any:
        by_channel = func is functional.dropout2d
        if not (training and 0 < p < 1) or (by_channel and values.ndim != 4):
            return func(values, p, training, inplace)
        shape = (*values.shape[:2], 1, 1) if by_channel else values.shape
        mask = _Outside.apply(self.index, partial(self._masks, shape, values.dtype, 1 - p))
        return values.mul_(mask) if inplace else values * mask

    def _masks(self, shape: Sequence[int], dtype: torch.dtype, kept: float) -> Tensor:
        masks = torch.empty(len(self.generators), *shape, dtype=dtype)
        for mask, generator in zip(masks, self.generators, strict=True):
            mask.bernoulli_(kept, generator=generator)
        return masks.div_(kept)


class _Outside(torch.autograd.Function):
    """Calls `make` outside `vmap`, where it may draw, and gives each batch its row of the result."""

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        pass

    @staticmethod
    def vmap(info: Any, in_dims: Any, index: Tensor, make: Callable[[], Tensor]) -> Any:
        return make(), 0
