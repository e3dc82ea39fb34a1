"""The built-in networks, and the module that a scenario asks for."""

import itertools
import math
import pickle
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import nn

from clients.data.preparation import Preparation
from clients.objectives.neural import Torch, isolation
from clients.objectives.neural.copying import plain_copy, plain_name
from clients.objectives.neural.faults import blaming
from clients.objectives.neural.user_datasets import first_batch
from clients.support import plugins
from clients.support.errors import DataError, listed, suggestion
from clients.support.global_generators import seeded
from clients.support.sections import is_plugin


def mlp(shape: Sequence[int], hidden: Sequence[int], outputs: int) -> nn.Module:
    layers: list[nn.Module] = [nn.Flatten()]
    for inputs, width in itertools.pairwise([math.prod(shape), *hidden, outputs]):
        layers += [nn.Linear(inputs, width), nn.ReLU()]
    return nn.Sequential(*layers[:-1])


def cnn(shape: Sequence[int], outputs: int) -> nn.Module:
    """Return a small convolutional network for images of [channels, height, width]."""
    if len(shape) != 3 or min(shape[1:]) < 4:
        raise DataError(
            "cnn needs images of at least 4 × 4, from an .npz or idx file. Use mlp.",
            "objective.model",
        )
    channels, height, width = shape
    return nn.Sequential(
        *(nn.Conv2d(channels, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(32 * (height // 4) * (width // 4), outputs)),
    )


def input_shape(prepared: Preparation) -> list[int]:
    """Return the shape of one row. Images get a first axis for their one channel."""
    image = prepared.shape
    return [prepared.width] if not image else [1, *image] if len(image) == 2 else list(image)


class Built(NamedTuple):
    """A copy of the module at its start, any warnings, and the original's trained parameters."""

    module: nn.Module
    warnings: list[str]
    originals: list[nn.Parameter]


def build_module(keys: Torch, prepared: Preparation | None, stream: str, M: int = 1) -> Built:
    """Return the module that the keys ask for. This runs a user's factory."""
    given = isolation.load(keys.model) if is_plugin(keys.model) else None
    module: object = given
    with seeded(stream, "model"):
        if callable(given) and not isinstance(given, nn.Module):
            module = given()
        elif given is None and prepared:
            shape, outputs = input_shape(prepared), len(prepared.classes or [0])
            is_mlp = keys.model == "mlp"
            module = mlp(shape, keys.hidden, outputs) if is_mlp else cnn(shape, outputs)
    if not isinstance(module, nn.Module):
        raise DataError(
            f"{plugins.shown(keys.model)} must return an nn.Module, not a {type(module).__name__}",
            "objective.model",
        )
    originals = [p for p in module.parameters() if p.requires_grad and not nn.parameter.is_lazy(p)]
    module = plain_copy(module, shares_frozen=not (keys.initial and module is given))
    if any(map(nn.parameter.is_lazy, [*module.parameters(), *module.buffers()])):
        with seeded(stream, "lazy layers"), blaming(0, "tried out"):
            _give_sizes(module, keys, prepared, stream, M)
    return Built(module, _start_from(keys.initial, module) if keys.initial else [], originals)


@torch.no_grad()
def _give_sizes(
    module: nn.Module, keys: Torch, prepared: Preparation | None, stream: str, M: int
) -> None:
    """Call the module once, which gives its lazy layers their sizes."""
    modes = [(layer, layer.training) for layer in module.modules()]
    first = next(module.parameters())
    like = torch.zeros(0, dtype=first.dtype, device=first.device)
    module.eval()
    if prepared:
        module(like.new_zeros(2, *input_shape(prepared)))
    else:
        batch = first_batch(keys, M, stream, module, like)
        batch.outputs(module)
    for layer, training in modes:
        layer.training = training


def _start_from(initial: str, module: nn.Module) -> list[str]:
    """Load a state_dict, and return a warning if it leaves trained parameters as they were."""
    name, key = plugins.shown(initial), "objective.initial"
    try:
        if plugins.is_object(initial):
            state = plugins.load(initial)
        else:
            state = torch.load(initial, map_location="cpu", weights_only=True)
    except (OSError, EOFError, RuntimeError, LookupError, ValueError, pickle.UnpicklingError):
        state = None
    if not (isinstance(state, Mapping) and state and all(map(torch.is_tensor, state.values()))):
        raise DataError(
            f"{name} is not a state_dict. Write one with torch.save(module.state_dict(), path).",
            key,
        )
    state = {plain_name(entry): values for entry, values in state.items()}
    own = module.state_dict(keep_vars=True)
    for entry, values in state.items():
        if entry not in own:
            raise DataError(
                f"{name} has {entry}, which the model lacks. {suggestion(entry, list(own)[:50])}",
                key,
            )
        if values.shape != own[entry].shape:
            shapes = f"{list(values.shape)} in {name}, but {list(own[entry].shape)} in the model"
            raise DataError(f"{entry} is {shapes}", key)
    module.load_state_dict(state, strict=False)
    loaded = {id(own[entry]) for entry in state}
    left = [n for n, p in module.named_parameters() if p.requires_grad and id(p) not in loaded]
    return [f"{name} lacks {listed(left, 3)}, which start as the model made them."] * bool(left)
