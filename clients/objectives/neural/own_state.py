"""State that a forward pass keeps outside its buffers, such as a count of steps for a warm-up.

A fast path makes one call for many batches, and such state may show only long after its trial.
"""

import gc
import math
import pickle
from collections.abc import Iterator
from contextlib import suppress
from random import Random
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
import torch
from numpy.random import Generator, RandomState
from torch import nn

from clients.objectives.neural.flat import Flat
from clients.objectives.neural.items import Batch
from clients.objectives.neural.task import Task
from clients.support.global_generators import seeded

_DEPTH = 7
"""How many references are followed from a layer or the loss."""
_MOST_VALUES = 64
"""The most numbers in an array that is compared. Larger ones are data."""


def has_own_state(module: nn.Module, task: Task, batch: Batch) -> bool:
    """Return whether a forward pass in training changes parameters, or values in Python."""
    net, found = Flat(module), []
    far = net.perturbed(1.0)  # where a bound on the weights would act
    net.load(far, None, training=True)
    layers = list(net.module.modules())
    roots = [*map(vars, layers), *(getattr(type(layer), "forward", None) for layer in layers)]
    for _ in range(2):  # the first may fill caches
        with seeded("trial", "state"), suppress(Exception):  # it may refuse such parameters
            task.loss(net.module, batch)
        seen = {id(each) for each in (*layers, *net.tensors)}
        found.append(list(_values([*roots, task.criterion_of(net.module)], seen)))
    net.realias()
    return found[0] != found[1] or not torch.equal(net.vector, far)


def _values(objects: list[Any], seen: set[int]) -> Iterator[str | bytes]:
    """Yield the numbers and generators' states near these objects, other than through the `seen`."""
    for _ in range(_DEPTH):
        nearer, objects = objects, []
        for each in nearer:
            if isinstance(each, int | float | np.generic):
                yield repr(each)
            elif id(each) in seen or isinstance(each, type | ModuleType):
                continue
            elif type(each) in (Generator, RandomState, Random):
                yield pickle.dumps(each)
            elif isinstance(each, np.ndarray | torch.Tensor):
                with suppress(RuntimeError):  # a sparse tensor has no list
                    if math.prod(each.shape) <= _MOST_VALUES:
                        yield repr(each.tolist())
            else:
                seen.add(id(each))
                objects += _referents(each)


def _referents(value: Any) -> list[Any]:
    if not isinstance(value, FunctionType):
        return gc.get_referents(value)
    named = (value.__globals__.get(name) for name in value.__code__.co_names)
    return [value.__closure__, value.__defaults__, *(each for each in named if not callable(each))]
