"""A model's loss on a batch, and the reading of its outputs, both settled on a first batch."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils._pytree import tree_leaves

from clients.errors import DataError
from clients.objectives.neural import isolation
from clients.objectives.neural.flat import Flat
from clients.objectives.neural.items import LABELS_ARGUMENT, Batch
from clients.objectives.neural.scores import Layout, agreed_layout, candidates, field_of, layouts

Criterion = Callable[[Any, Tensor], Tensor]
"""Returns the loss of a batch's outputs and targets."""

_OWN_LOSS = "Give your own function as objective.loss."


@dataclass(frozen=True)
class Task:
    criterion: Criterion
    layout: Layout | None = None
    """Is None where the outputs cannot be read as scores of classes."""
    warnings: tuple[str, ...] = ()
    width: int = 1
    """Counts the outputs that metrics get for each label."""
    is_mean: bool = True
    """Whether the criterion is known to be a mean over labels, as only the built-in ones are."""

    def count_labels(self, targets: Tensor) -> int:
        return int(self.layout.labelled(targets).sum()) if self.layout else len(targets)

    def loss(self, model: Callable[..., Any], batch: Batch) -> Tensor:
        return self.criterion(model(*batch.args, **batch.kwargs), batch.targets)


@torch.no_grad()
def settle_task(loss: str, net: Flat, batch: Batch) -> Task:
    """Return the task of a scenario's `loss`. The module must be in evaluation mode."""
    outputs = net.module(*batch.args, **batch.kwargs)
    net.realias()
    task = _task(loss, net, batch, outputs)
    if layout := task.layout:
        return replace(task, width=layout.classes if layout.axis else 1)
    return replace(
        task, width=sum(each.numel() for each in candidates(outputs)[:1]) // len(batch.targets)
    )


def _task(loss: str, net: Flat, batch: Batch, outputs: Any) -> Task:
    targets = batch.targets
    if loss == "least_squares":
        fitting = [
            i for i, each in enumerate(candidates(outputs)) if each.numel() == targets.numel()
        ]
        return Task(partial(_least_squares, _the_one(fitting, outputs, targets)))
    if loss != "cross_entropy":
        found = isolation.load(loss)
        criterion = _fitted(found() if isinstance(found, type) else found, outputs, targets)
        layout = agreed_layout(criterion, outputs, targets, _bounded(net, batch))
        return Task(criterion, layout, is_mean=False)
    if LABELS_ARGUMENT in batch.kwargs and (own := _models_loss(outputs)) is not None:
        return Task(_models_loss, _matching_layout(own.item(), outputs, targets), is_mean=False)
    return _classification(outputs, targets, _bounded(net, batch))


def _matching_layout(loss: float, outputs: Any, targets: Tensor) -> Layout | None:
    """Return the layout whose cross-entropy is the model's own loss, if there is one."""
    misses = {
        layout: abs(_cross_entropy(layout, outputs, targets).item() - loss)
        for layout in layouts(outputs, targets)
        if layout.axis
    }
    close = [layout for layout, miss in misses.items() if miss <= 0.01 * loss]
    return min(close, key=misses.__getitem__, default=None)


def _classification(outputs: Any, targets: Tensor, bounded: set[int]) -> Task:
    fitting = [layout for layout in layouts(outputs, targets) if not layout.shifted]
    if not fitting and targets.is_floating_point():  # a share for each class
        alike = [i for i, each in enumerate(candidates(outputs)) if each.shape == targets.shape]
        return Task(partial(_soft_cross_entropy, _the_one(alike, outputs, targets)))
    place = _the_one(sorted({layout.place for layout in fitting}), outputs, targets)
    layout, notes = replace(fitting[0], probabilities=place in bounded), []
    if len(fitting) > 1:
        notes.append(
            "Both axis 1 and the last axis of the model's outputs could hold the classes. The loss "
            f"takes axis 1, as torch does. If that is wrong: {_OWN_LOSS}"
        )
    if layout.probabilities and layout.axis:
        notes.append(
            "The model gives probabilities, and cross_entropy takes them for logits, as torch does. "
            "Leave out its last softmax or sigmoid."
        )
    return Task(partial(_cross_entropy, layout), layout, tuple(notes))


def _the_one(places: list[int], outputs: Any, targets: Tensor) -> int:
    if len(places) != 1:
        shapes = " and ".join(str(list(each.shape)) for each in candidates(outputs)) or "no tensor"
        fit = "several of which fit" if places else "which does not fit"
        raise DataError(
            f"the model gives {shapes}, {fit} targets of {list(targets.shape)}. {_OWN_LOSS}",
            "objective.model",
        )
    return places[0]


def _least_squares(place: int, outputs: Any, targets: Tensor) -> Tensor:
    values = candidates(outputs)[place]
    return functional.mse_loss(values.reshape(targets.shape), targets.to(values.dtype)) / 2


def _cross_entropy(layout: Layout, outputs: Any, targets: Tensor) -> Tensor:
    scores = layout.scores(outputs)
    if layout.axis:
        return functional.cross_entropy(scores, layout.labels(targets))
    truth = targets.reshape(-1, 1).to(scores.dtype)
    if layout.probabilities:
        return functional.binary_cross_entropy(scores, truth)
    return functional.binary_cross_entropy_with_logits(scores, truth)


def _soft_cross_entropy(place: int, outputs: Any, targets: Tensor) -> Tensor:
    return functional.cross_entropy(candidates(outputs)[place], targets)


def _models_loss(outputs: Any, targets: Tensor | None = None) -> Any:
    """Return the loss that a model worked out itself, or None."""
    named = field_of(outputs, "loss")
    found = (
        leaf for leaf in tree_leaves([named, outputs]) if torch.is_tensor(leaf) and not leaf.ndim
    )
    return next(found, None)


def _fitted(criterion: Criterion, outputs: Any, targets: Tensor) -> Criterion:
    """Return a user's loss, with its targets in the first form that it takes without broadcasting."""
    errors = []
    for form in (criterion, partial(_on_floats, criterion), partial(_on_numbers, criterion)):
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("error", "Using a target size")
                loss = form(outputs, targets)
        except Exception as error:
            errors.append(error)
            continue
        if not (torch.is_tensor(loss) and loss.numel() == 1):
            raise DataError("must return one number, the batch's loss", "objective.loss")
        return form
    raise errors[0]


def _on_floats(criterion: Criterion, outputs: Any, targets: Tensor) -> Tensor:
    (values,) = candidates(outputs)
    return criterion(values, targets.reshape(values.shape).to(values.dtype))


def _on_numbers(criterion: Criterion, outputs: Any, targets: Tensor) -> Tensor:
    (scores,) = candidates(outputs)
    return criterion(scores, targets.reshape(len(targets)).long())


def _bounded(net: Flat, batch: Batch) -> set[int]:
    """Return the places of the outputs that stay between 0 and 1 under wild parameters."""
    start, inside, outside = net.vector.clone(), set(), set()
    shake = torch.randn(start.shape, generator=torch.Generator().manual_seed(0)).to(start)
    for scale in (0, 1, -1, 10, -10):
        net.vector.copy_(start + scale * shake)
        try:
            found = candidates(net.module(*batch.args, **batch.kwargs))
        except Exception:  # the model refuses such parameters
            continue
        finally:
            net.realias()
        inside |= {place for place, values in enumerate(found) if (values > 0).any()}
        outside |= {
            place for place, values in enumerate(found) if ((values < 0) | (values > 1)).any()
        }
        if len(outside) == len(found):
            break
    net.vector.copy_(start)
    return inside - outside
