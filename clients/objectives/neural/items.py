"""From the items of a user's Dataset to a batch that their model takes."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only
from torch.utils.data import default_collate

from clients.objectives.neural import Torch, devices
from clients.objectives.neural.scores import IGNORED
from clients.support.errors import DataError, suggestion

_LABELS = ("label", "labels", "target", "y")
LABELS_ARGUMENT = "labels"
"""The name under which Hugging Face models take labels, to work out their own loss."""


class Batch(NamedTuple):
    """The model is called with `args` and `kwargs`. Every tensor has a row for each item."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    targets: Tensor

    def outputs(self, module: nn.Module) -> Any:
        if LABELS_ARGUMENT in self.kwargs and not self.targets.is_cpu:  # it has a loss inside
            return devices.guarded(module, *self.args, **self.kwargs)
        return module(*self.args, **self.kwargs)

    def map(self, change: Callable[[Tensor], Tensor]) -> "Batch":
        return tree_map_only(Tensor, change, self)


class Ragged(DataError):
    """The error for items that differ in shape, and so make no batch."""


class Collator:
    def __init__(
        self,
        keys: Torch,
        module: nn.Module,
        like: Tensor,
        collate: Callable[[list[Any]], Any] | None,
    ) -> None:
        """Batches go to the device of `like`."""
        self.keys, self.dtype, self.device = keys, like.dtype, like.device
        self.collate, parameters = collate, _parameters(module)
        self.named = [p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        self.takes_any = any(p.kind == p.VAR_KEYWORD for p in parameters)

    def __call__(self, items: list[Any]) -> Batch:
        made = self.collate(items) if self.collate else _stacked(self._used(items))
        if isinstance(made, Mapping):
            batch = self._from_fields(made)
        elif isinstance(made, list | tuple) and made:
            batch = self._from_parts(*made)
        elif isinstance(made, Tensor):
            batch = self._from_parts(made)
        else:
            what = "its result" if self.collate else "a Dataset's item"
            raise DataError(
                f"{what} must be a tensor, a pair of an input and a target, or a dict",
                "objective.collate" if self.collate else "objective.datasets",
            )
        if not isinstance(batch.targets, Tensor):
            raise DataError(
                "labels must be numbers, such as those of classes", "objective.datasets"
            )
        if any(batch.targets is each for each in (*batch.args, *batch.kwargs.values())):
            return batch.map(lambda each: self._placed(each).clone())  # the model may work in place
        return batch.map(self._placed)._replace(targets=batch.targets.to(self.device))

    def _placed(self, tensor: Tensor) -> Tensor:
        """Return the tensor on the model's device, and in the model's type if it is float64.

        NumPy's and Python's numbers arrive as float64, which a float32 model would refuse.
        """
        return tensor.to(self.device, self.dtype if tensor.dtype == torch.float64 else None)

    def _used(self, items: list[Any]) -> list[Any]:
        """Return the items without the fields that neither the model nor the loss gets."""
        if not isinstance(items[0], Mapping):
            return items
        inputs, label = self._fields(items[0])
        return [{name: item[name] for name in (*inputs, label) if name} for item in items]

    def _fields(self, given: Mapping[str, Any]) -> tuple[Sequence[str], str | None]:
        """Return the names of the inputs, and of the label if there is one."""
        keys, names = self.keys, list(map(str, given))
        for key, asked in (("label", [keys.label]), ("inputs", keys.inputs or ())):
            for name in filter(None, asked):
                if name not in given:
                    hint = suggestion(name, names)
                    raise DataError(f"the items have no {name!r}. {hint}", f"objective.{key}")
        labels = [keys.label] if keys.label else [n for n in names if n.lower() in _LABELS]
        numeric = [name for name in names if not _is_text(given[name])]
        known = keys.inputs or (numeric if len(numeric) == 1 else self.named)
        if not labels and numeric and set(numeric) <= set(known):
            return keys.inputs or numeric, None
        if len(labels) != 1:
            raise DataError(
                f"must name the items' label among: {', '.join(names)}", "objective.label"
            )
        others = [name for name in numeric if name != labels[0]]
        if keys.inputs or len(others) == 1 or (others and self._takes(others)):
            return keys.inputs or others, labels[0]
        raise DataError(
            f"must list the model's inputs among: {', '.join(names)}", "objective.inputs"
        )

    def _takes(self, names: Sequence[str]) -> bool:
        known = [name in self.named for name in names]
        return all(known) or (self.takes_any and (any(known) or not self.named))

    def _from_fields(self, made: Mapping[str, Any]) -> Batch:
        inputs, label = self._fields(made)
        own = {name: made[name] for name in inputs}
        computes_loss = LABELS_ARGUMENT in self.named and self.keys.loss == "cross_entropy"
        targets = made[label or inputs[0]]
        if not label and not computes_loss:
            self._require_own_loss()
        elif not label and "attention_mask" in made:  # padding is no token to predict
            targets = targets.masked_fill(made["attention_mask"] == 0, IGNORED)
        more = {LABELS_ARGUMENT: targets} if computes_loss else {}
        if self._takes(inputs) and (self.named or len(inputs) > 1):
            return Batch((), own | more, targets)
        return Batch(tuple(own.values()), more, targets)

    def _require_own_loss(self) -> None:
        if self.keys.loss == "cross_entropy":
            raise DataError(
                "the items have no labels, so each input is its own target, and cross_entropy "
                "needs classes. Use least_squares, or your own function.",
                "objective.loss",
            )

    def _from_parts(self, *parts: Any) -> Batch:
        if self.keys.inputs or self.keys.label:
            key = "objective.inputs" if self.keys.inputs else "objective.label"
            raise DataError("has no effect, since the items are not dicts. Remove it.", key)
        if len(parts) == 1:
            self._require_own_loss()
            return Batch(parts, {}, parts[0])
        *inputs, targets = parts
        if len(inputs) == 1 and isinstance(fields := inputs[0], Mapping):
            spread = len(self.named) != 1 and self._takes(list(fields))
            return (
                Batch((), dict(fields), targets) if spread else Batch((dict(fields),), {}, targets)
            )
        return Batch(tuple(inputs), {}, targets)


def _parameters(module: nn.Module) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(module.forward).parameters.values())
    except ValueError:  # TorchScript shows none
        return []


def _is_text(value: Any) -> bool:
    if isinstance(value, list | tuple) and value:
        return _is_text(value[0])
    return value is None or isinstance(value, str | bytes)


def _as_array(value: Any) -> Any:
    """Return a list of numbers as an array, and anything else as it is.

    torch would collate each entry of a list of numbers on its own, and so transpose the batch.
    """
    first = value
    while isinstance(first, list) and first:
        first = first[0]
    return np.array(value) if isinstance(value, list) and isinstance(first, int | float) else value


def _stacked(items: list[Any]) -> Any:
    if isinstance(items[0], Mapping):
        return {name: _stacked([item[name] for item in items]) for name in items[0]}
    if isinstance(items[0], tuple | list) and _as_array(items[0]) is items[0]:
        return [_stacked(list(parts)) for parts in zip(*items, strict=False)]
    arrays = list(map(_as_array, items))
    if len({getattr(array, "shape", ()) for array in arrays}) > 1:
        raise Ragged(
            "the items differ in shape. Give a function that pads them, or use `batch_size: 1`.",
            "objective.collate",
        )
    try:
        return default_collate(arrays)
    except TypeError:
        raise DataError(
            f"an item holds a {type(items[0]).__name__}, which is no tensor. Convert it in the "
            "Dataset, or give objective.collate.",
            "objective.datasets",
        ) from None
