"""Where a model's outputs hold its scores of classes, and what those numbers mean."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

IGNORED = -100
"""The label of a token that has none, as in torch and Hugging Face."""


def field_of(outputs: Any, name: str) -> Any:
    return outputs.get(name) if isinstance(outputs, Mapping) else getattr(outputs, name, None)


def candidates(outputs: Any) -> list[Tensor]:
    """Return the tensors among a model's outputs that may be its predictions."""
    named = outputs if torch.is_tensor(outputs) else field_of(outputs, "logits")
    if isinstance(named, Tensor):
        return [named]
    tensors = filter(torch.is_tensor, tree_leaves(outputs))
    return [tensor for tensor in tensors if tensor.is_floating_point() and tensor.ndim]


@dataclass(frozen=True)
class Layout:
    """One way to read outputs as scores of classes."""

    place: int
    """The scores' place among the `candidates`."""
    axis: int | None
    """The axis of the classes. None stands for a single score, that of the second of two classes."""
    classes: int
    shifted: bool = False
    """Whether the scores at each token are for the next one."""
    probabilities: bool = False
    ignored: tuple[int, ...] = (IGNORED,)
    """The labels that stand for none."""

    def scores(self, outputs: Any) -> Tensor:
        """Return the scores as [labels, columns]."""
        scores = candidates(outputs)[self.place]
        if self.axis is None:
            return scores.reshape(-1, 1)
        scores = scores.movedim(self.axis, -1)
        return (scores[:, :-1] if self.shifted else scores).reshape(-1, self.classes)

    def labels(self, targets: Tensor) -> Tensor:
        labels = (targets[:, 1:] if self.shifted else targets).reshape(-1)
        return (labels.nan_to_num(IGNORED) if labels.is_floating_point() else labels).long()

    def labelled(self, targets: Tensor) -> Tensor:
        labels = self.labels(targets)
        return (labels[:, None] != labels.new_tensor(self.ignored)).all(1)

    def fits(self, targets: Tensor) -> bool:
        """Return whether each label that counts is the number of a class."""
        labels = self.labels(targets)[self.labelled(targets)]
        return bool(((labels >= 0) & (labels < self.classes)).all())

    def logits(self, outputs: Any) -> Tensor:
        scores = self.scores(outputs)
        if not self.probabilities:
            return scores
        scores = scores.double()
        return scores.logit(1e-15) if self.axis is None else scores.clamp(min=1e-300).log()


def layouts(outputs: Any, targets: Tensor) -> Iterator[Layout]:
    """Yield each layout that fits the shapes."""
    one_a_row = targets.numel() == len(targets)
    for place, scores in enumerate(candidates(outputs)):
        shape = scores.shape
        if scores.numel() == targets.numel():
            yield from [Layout(place, None, 2)] * one_a_row
        elif one_a_row:
            if scores.ndim and scores.numel() == len(targets) * shape[-1]:
                yield Layout(place, -1, shape[-1])
        else:
            if shape[:1] + shape[2:] == targets.shape:
                yield Layout(place, 1, shape[1])
            if shape[:-1] == targets.shape:
                yield from (Layout(place, -1, shape[-1], shifted) for shifted in (False, True))


def multi_label_layouts(outputs: Any, targets: Tensor) -> Iterator[Layout]:
    """Yield each layout with a score for each of a row's several labels, which are 0 or 1."""
    for place, scores in enumerate(candidates(outputs)):
        if scores.shape == targets.shape and scores.ndim == 2 and scores.shape[1] > 1:
            yield Layout(place, None, 2)
