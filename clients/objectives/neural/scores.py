"""Where a model's outputs hold its scores of classes, and what those numbers mean."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map

IGNORED = -100
"""Marks a token that has no label, as in torch and Hugging Face."""


def field_of(outputs: Any, name: str) -> Any:
    return outputs.get(name) if isinstance(outputs, Mapping) else getattr(outputs, name, None)


def candidates(outputs: Any) -> list[Tensor]:
    """Return the tensors among a model's outputs that may be its predictions."""
    if isinstance(
        named := outputs if torch.is_tensor(outputs) else field_of(outputs, "logits"), Tensor
    ):
        return [named]
    tensors = filter(torch.is_tensor, tree_leaves(outputs))
    return [tensor for tensor in tensors if tensor.is_floating_point() and tensor.ndim]


@dataclass(frozen=True)
class Layout:
    """One way to read outputs as scores of classes."""

    place: int
    """Is the scores' place among the `candidates`."""
    axis: int | None
    """Has the classes. None stands for a single score, that of the second of two classes."""
    classes: int
    shifted: bool = False
    """Says that the scores at each token are for the next one."""
    probabilities: bool = False

    def scores(self, outputs: Any) -> Tensor:
        """Return them as [labels, columns]."""
        scores = candidates(outputs)[self.place]
        if self.axis is None:
            return scores.reshape(-1, 1)
        scores = scores.movedim(self.axis, -1)
        return (scores[:, :-1] if self.shifted else scores).reshape(-1, self.classes)

    def labels(self, targets: Tensor) -> Tensor:
        return (targets[:, 1:] if self.shifted else targets).reshape(-1).long()

    def labelled(self, targets: Tensor) -> Tensor:
        return self.labels(targets) != IGNORED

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


def agreed_layout(
    criterion: Callable[[Any, Tensor], Tensor], outputs: Any, targets: Tensor, bounded: set[int]
) -> Layout | None:
    """Return the layout under which a user's loss rewards the right class, if there is just one.

    The loss is given made-up scores: it must prefer sure right ones to unsure right ones, and those
    to wrong ones. `bounded` has the places whose outputs always lie between 0 and 1.
    """
    best: dict[int, tuple[bool, float, Layout]] = {}
    for fitting in layouts(outputs, targets):
        for probabilities in (False, True):
            layout = replace(fitting, probabilities=probabilities)
            sure, unsure, wrong = (
                _made_up_loss(criterion, outputs, targets, layout, margin)
                for margin in (1, 0.5, -0.5)
            )
            rank = probabilities != (layout.place in bounded), sure, layout
            if sure < unsure < wrong and rank[:2] < best.get(layout.place, (True, math.inf))[:2]:
                best[layout.place] = rank
    return next(iter(best.values()))[2] if len(best) == 1 else None


def _made_up_loss(
    criterion: Callable[[Any, Tensor], Tensor],
    outputs: Any,
    targets: Tensor,
    layout: Layout,
    margin: float,
) -> float:
    """Return the loss on made-up labels, each of which is `margin` ahead in its logits."""
    real, total = candidates(outputs)[layout.place], 0.0
    drawn = torch.randint(layout.classes, targets.shape, generator=torch.Generator().manual_seed(0))
    for labels in (drawn, (drawn + 1) % layout.classes):
        if layout.axis is None:
            scores = margin * (2.0 * labels - 1)
        else:
            scored = labels.roll(-1, 1) if layout.shifted else labels
            scores = torch.zeros(*labels.shape, layout.classes).scatter_(
                -1, scored[..., None], margin
            )
        if layout.probabilities:
            scores = scores.sigmoid() if layout.axis is None else scores.softmax(-1)
        scores = scores.movedim(-1, layout.axis or -1).reshape(real.shape).to(real)
        made_up = tree_map(lambda leaf, scores=scores: scores if leaf is real else leaf, outputs)
        try:
            total += criterion(made_up, labels.to(targets)).item()
        except Exception:  # such as a logit where it needs a probability
            return math.nan
    return total
