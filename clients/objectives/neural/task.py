"""A model's loss on a batch, and the meaning of its outputs, both inferred from a first batch."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from clients.objectives.neural import devices, isolation
from clients.objectives.neural.built_in_losses import (
    Criterion,
    cross_entropy,
    cross_entropy_for,
    least_squares_for,
)
from clients.objectives.neural.flat import Flat
from clients.objectives.neural.items import LABELS_ARGUMENT, Batch
from clients.objectives.neural.loss_probe import Probe
from clients.objectives.neural.scores import IGNORED, Layout, candidates, field_of, layouts
from clients.support.errors import DataError


@dataclass(frozen=True)
class Task:
    criterion: Criterion
    layout: Layout | None = None
    """The layout of the outputs' scores of classes, if they can be read as such."""
    multi_label: Layout | None = None
    """The layout to use instead, where each row has several labels of 0 or 1."""
    width: int = 1
    """The number of outputs that metrics get for each label."""
    is_mean: bool = True
    """Whether the criterion is known to be a mean over labels, as only the built-in ones are."""
    in_training: Criterion | None = None
    """The criterion for training, where the model gives probabilities only in evaluation."""

    @property
    def place(self) -> int:
        """The place of the output that metrics get, where there is no `layout`."""
        return self.multi_label.place if self.multi_label else 0

    def count_labels(self, targets: Tensor) -> int:
        return int(self.layout.labelled(targets).sum()) if self.layout else len(targets)

    def loss(self, module: nn.Module, batch: Batch) -> Tensor:
        return self.criterion_of(module)(batch.outputs(module), batch.targets)

    def criterion_of(self, module: nn.Module) -> Criterion:
        return self.in_training if self.in_training and module.training else self.criterion

    def predictions(self, outputs: Any, targets: Tensor) -> Tensor:
        """Return each label's logits, or else each row's predicted values."""
        if self.layout:
            return self.layout.logits(outputs)
        return candidates(outputs)[self.place].reshape(len(targets), -1)

    def likeliest(self, outputs: Any, targets: Tensor) -> Tensor:
        """Return each label's likeliest class, or `placeholders` without classes."""
        if not (layout := self.layout):
            return self.placeholders(outputs, targets)
        return layout.scores(outputs).argmax(1) if layout.axis else layout.logits(outputs)[:, 0] > 0

    def placeholders(self, outputs: Any, targets: Tensor) -> Tensor:
        """Return any number for each label, where only the loss is needed."""
        return self.layout.labels(targets) if self.layout else torch.zeros(len(targets))


@torch.no_grad()
def infer_task(loss: str, net: Flat, batch: Batch, seen: Sequence[Tensor] = ()) -> Task:
    """Return the task of a scenario's `loss`, given any more batches of targets as `seen`.

    The module must be in evaluation mode.
    """
    outputs = batch.outputs(net.module)
    net.realias()
    task = _task(loss, net, batch, devices.moved(outputs), devices.moved([batch.targets, *seen]))
    if not batch.targets.is_cpu:
        in_training = task.in_training and partial(devices.guarded, task.in_training)
        task = replace(
            task, criterion=partial(devices.guarded, task.criterion), in_training=in_training
        )
    if layout := task.layout:
        return replace(task, width=layout.classes if layout.axis else 1)
    predicted = candidates(outputs)[task.place :][:1]
    return replace(task, width=sum(each.numel() for each in predicted) // len(batch.targets))


def _task(loss: str, net: Flat, batch: Batch, outputs: Any, seen: list[Tensor]) -> Task:
    """Return the task. `outputs` and `seen`, whose first are the batch's targets, are on the CPU."""
    targets = seen[0]
    if loss == "least_squares":
        return Task(least_squares_for(outputs, targets))
    if loss != "cross_entropy":
        found = isolation.load(loss)
        found = found() if isinstance(found, type) else found
        if isinstance(found, nn.Module) and any(p.requires_grad for p in found.parameters()):
            raise DataError(
                "has parameters of its own, which would not be trained. Put them in the model, or "
                "freeze them with requires_grad_(False).",
                "objective.loss",
            )
        criterion = _fitted(found, outputs, targets)
        probe = Probe(criterion, outputs, targets, _bounded(net, batch), seen)
        return Task(criterion, probe.layout(), probe.multi_label_layout(), is_mean=False)
    if LABELS_ARGUMENT in batch.kwargs and (own := _models_loss(outputs)) is not None:
        return Task(_models_loss, _matching_layout(own.item(), outputs, targets), is_mean=False)
    bounded = _bounded(net, batch)
    task = Task(*cross_entropy_for(outputs, targets, seen, bounded))
    if not task.layout and any((own == IGNORED).any() for own in seen):
        task = replace(task, is_mean=False)  # rows then differ in weight
    if bounded and _gives_logits_in_training(net, batch):
        return replace(task, in_training=cross_entropy_for(outputs, targets, seen, set())[0])
    return task


def _matching_layout(loss: float, outputs: Any, targets: Tensor) -> Layout | None:
    """Return the layout whose cross-entropy is the model's own loss, if there is one."""
    misses = {
        layout: abs(devices.on_cpu(cross_entropy, layout, outputs, targets).item() - loss)
        for layout in layouts(outputs, targets)
        if layout.axis and layout.fits(targets)
    }
    close = [layout for layout, miss in misses.items() if miss <= 0.01 * loss]
    return min(close, key=misses.__getitem__, default=None)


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
                loss = devices.on_cpu(form, outputs, targets)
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
    """Return the places of the outputs that stay between 0 and 1 however the parameters are perturbed."""
    inside, outside = set(), set()
    for found in _perturbed_outputs(net, batch):
        inside |= {place for place, values in enumerate(found) if (values > 0).any()}
        outside |= {place for place, values in enumerate(found) if _is_unbounded(values)}
        if len(outside) == len(found):
            break
    return inside - outside


def _gives_logits_in_training(net: Flat, batch: Batch) -> bool:
    training = Flat(net.module)
    training.load(net.vector, None, training=True)
    return any(all(map(_is_unbounded, found)) for found in _perturbed_outputs(training, batch))


def _is_unbounded(values: Tensor) -> bool:
    return bool(((values < 0) | (values > 1)).any())


def _perturbed_outputs(net: Flat, batch: Batch) -> Iterator[list[Tensor]]:
    start = net.vector.clone()
    for scale in (0, 1, -1, 10, -10):
        net.vector.copy_(net.perturbed(scale))
        try:
            found = candidates(batch.outputs(net.module))
        except Exception:  # the model refuses such parameters
            continue
        finally:
            net.realias()
            net.vector.copy_(start)
        yield found
