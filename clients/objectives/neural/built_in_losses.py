"""The losses that a scenario names by a word, fitted to a model's outputs and targets."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from clients.objectives.neural.scores import (
    IGNORED,
    Layout,
    candidates,
    layouts,
    multi_label_layouts,
)
from clients.support.errors import DataError

Criterion = Callable[[Any, Tensor], Tensor]
"""A function of a batch's outputs and targets that returns its loss."""

OWN_LOSS = "Give your own function as objective.loss."


def least_squares_for(outputs: Any, targets: Tensor) -> Criterion:
    return partial(_least_squares, _place_of_as_many(outputs, targets))


def cross_entropy_for(
    outputs: Any, targets: Tensor, seen: Sequence[Tensor], bounded: set[int]
) -> tuple[Criterion, Layout | None, Layout | None]:
    """Return the cross-entropy that fits, and its layout for one label a row, or else for several.

    `seen` has more batches of targets, and `bounded` the places of the outputs that are
    probabilities.
    """
    fitting = [layout for layout in layouts(outputs, targets) if not layout.shifted]
    if fitting:
        place = _the_one(sorted({layout.place for layout in fitting}), outputs, targets)
        layout = replace(_with_known_axis(fitting, outputs), probabilities=place in bounded)
        _require_labels(layout, seen)
        return partial(cross_entropy, layout), layout, None
    place = _place_of_as_many(outputs, targets)
    scores = candidates(outputs)[place]
    layout = Layout(place, None, 2, probabilities=place in bounded)
    _require_labels(layout, seen)
    for axis in (1, -1) if scores.shape == targets.shape else ():
        one_class_each = not layout.probabilities or _are_shares(scores, axis)
        if one_class_each and all(_are_shares(each, axis) for each in seen):
            shares = replace(layout, axis=axis, classes=scores.shape[axis])
            return partial(_soft_cross_entropy, shares), None, None
    multi_label = layout if any(multi_label_layouts(scores, targets)) else None
    return partial(cross_entropy, layout), None, multi_label


def _are_shares(values: Tensor, axis: int) -> bool:
    return bool(((values.sum(axis) - 1).abs() < 0.02).all())


def _with_known_axis(fitting: list[Layout], outputs: Any) -> Layout:
    """Return the only layout, or else the one along whose axis a softmax was taken."""
    scores = candidates(outputs)[fitting[0].place]
    if len(fitting) > 1:
        fitting = [
            layout
            for layout in fitting
            if any(_are_shares(each, layout.axis or 1) for each in (scores, scores.exp()))
        ]
    if len(fitting) != 1:
        raise DataError(
            f"the model gives {list(scores.shape)}, so both axis 1 and the last axis could hold "
            f"the classes. {OWN_LOSS}",
            "objective.model",
        )
    return fitting[0]


def _require_labels(layout: Layout, seen: Sequence[Tensor]) -> None:
    values = torch.cat([each.reshape(-1).double() for each in seen])
    fits = (values >= 0) & (values <= layout.classes - 1) & ((values % 1 == 0) | (not layout.axis))
    if len(odd := values[~fits & (values != IGNORED)]):
        raise DataError(
            f"cross_entropy takes labels from 0 to {layout.classes - 1} for this model, or "
            f"{IGNORED} for none, and one is {odd[0].item():g}. Number the classes from 0. To "
            "predict numbers, use least_squares or your own function.",
            "objective.loss",
        )


def _place_of_as_many(outputs: Any, targets: Tensor) -> int:
    """Return the place of the output that has a number for each of the targets'."""
    fitting = [i for i, each in enumerate(candidates(outputs)) if each.numel() == targets.numel()]
    return _the_one(fitting, outputs, targets)


def _the_one(places: list[int], outputs: Any, targets: Tensor) -> int:
    if len(places) != 1:
        shapes = " and ".join(str(list(each.shape)) for each in candidates(outputs)) or "no tensor"
        fit = "several of which fit" if places else "which does not fit"
        raise DataError(
            f"the model gives {shapes}, {fit} targets of {list(targets.shape)}. {OWN_LOSS}",
            "objective.model",
        )
    return places[0]


def _least_squares(place: int, outputs: Any, targets: Tensor) -> Tensor:
    values = candidates(outputs)[place]
    return functional.mse_loss(values.reshape(targets.shape), targets.to(values.dtype)) / 2


def cross_entropy(layout: Layout, outputs: Any, targets: Tensor) -> Tensor:
    if layout.axis:
        return functional.cross_entropy(_logits(layout, outputs), layout.labels(targets))
    scores, labelled = layout.scores(outputs), targets.reshape(-1, 1).long() != IGNORED
    truth = (targets.reshape(-1, 1) * labelled).to(scores.dtype)
    if layout.probabilities:
        losses = functional.binary_cross_entropy(scores, truth, reduction="none")
    else:
        losses = functional.binary_cross_entropy_with_logits(scores, truth, reduction="none")
    return (losses * labelled).mean() / labelled.to(losses.dtype).mean()


def _soft_cross_entropy(layout: Layout, outputs: Any, targets: Tensor) -> Tensor:
    logits = _logits(layout, outputs)
    shares = targets.movedim(layout.axis or 1, -1).reshape(logits.shape).to(logits.dtype)
    return functional.cross_entropy(logits, shares)


def _logits(layout: Layout, outputs: Any) -> Tensor:
    """Return the scores as logits. A sigmoid's are then taken as shares of their sum."""
    scores = layout.scores(outputs)
    return (
        scores.clamp(min=torch.finfo(scores.dtype).tiny).log() if layout.probabilities else scores
    )
