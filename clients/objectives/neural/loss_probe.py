"""Trying a user's loss on made-up outputs, to find the scores of classes and ignored labels."""

import copy
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from clients.objectives.neural import devices
from clients.objectives.neural.built_in_losses import Criterion
from clients.objectives.neural.scores import (
    IGNORED,
    Layout,
    candidates,
    field_of,
    layouts,
    multi_label_layouts,
)

_USUALLY_IGNORED = (-1, 255)
_MOST_LABELS_TRIED = 32


@dataclass(frozen=True)
class Probe:
    """A loss, with a real batch's outputs and targets on the CPU.

    Attributes:
        bounded: The places of the outputs that always lie between 0 and 1.
        seen: Batches of real targets.
    """

    criterion: Criterion
    outputs: Any
    targets: Tensor
    bounded: set[int]
    seen: Sequence[Tensor]

    def layout(self) -> Layout | None:
        """Return the layout under which the loss rewards each right class, if there is just one."""
        return self._rewarded(layouts(self.outputs, self.targets), multi_label=False)

    def multi_label_layout(self) -> Layout | None:
        """Return the layout under which the loss rewards each of a row's several labels, if any."""
        return self._rewarded(multi_label_layouts(self.outputs, self.targets), multi_label=True)

    def _rewarded(self, fitting: Iterable[Layout], multi_label: bool) -> Layout | None:
        """Return the layout whose loss rises from sure right scores to unsure ones to wrong ones."""
        best: dict[int, Layout] = {}
        ranks: dict[int, tuple[bool, float]] = {}
        for layout in (replace(each, probabilities=p) for each in fitting for p in (False, True)):
            first = 0 * self._drawn(layout) if multi_label else self._drawn(layout)
            tried = torch.tensor(
                [
                    [self._loss(layout, labels, labels, margin) for margin in (1, 0.5, -0.5)]
                    for labels in (first, (first + 1) % layout.classes)
                ]
            )
            tried = tried[~tried.isnan().all(1)]  # as when the loss ignores all those labels
            rising = (tried if multi_label else tried.sum(0)).diff() > 0
            rank = layout.probabilities != (layout.place in self.bounded), tried[:, 0].sum().item()
            if len(tried) and rising.all() and rank < ranks.get(layout.place, (True, math.inf)):
                best[layout.place], ranks[layout.place] = layout, rank
        return self._with_ignored(*best.values()) if len(best) == 1 else None

    def _with_ignored(self, layout: Layout) -> Layout:
        labels = torch.cat([layout.labels(own) for own in self.seen])
        values, counts = labels.unique(return_counts=True)
        classes, common = range(layout.classes), values[counts.argsort(descending=True)].tolist()
        outside = [*_USUALLY_IGNORED, layout.classes, *(n for n in common if n not in classes)]
        some = [*classes[:4], classes[-1], *common[:3]]
        inside = [*classes] if len(classes) <= _MOST_LABELS_TRIED else some
        tried = {*outside[:_MOST_LABELS_TRIED], *(inside if layout.axis else ())}
        ignored = {label for label in tried if self._ignores(layout, label)}
        if ignored >= set(inside):  # the loss only compares labels with each other
            ignored -= set(inside)
        return replace(layout, ignored=tuple(sorted({IGNORED, *ignored})))

    def _ignores(self, layout: Layout, label: int) -> bool:
        """Return whether the scores do not matter where this is the label: of all rows, or of half."""
        drawn = self._drawn(layout)
        alternate = torch.arange(drawn.numel()).view(drawn.shape) % 2 == 0
        for chosen in (alternate, torch.ones_like(alternate)):
            labels = drawn.masked_fill(chosen, label)
            favoured = (drawn.masked_fill(chosen, (label + n) % layout.classes) for n in (0, 1))
            first, second = (
                self._loss(layout, labels, own, 1, refused=math.inf) for own in favoured
            )
            if not (abs(first - second) <= 1e-6 * abs(first) < math.inf or math.isnan(first)):
                return False
        return True

    def _drawn(self, layout: Layout) -> Tensor:
        generator = torch.Generator().manual_seed(0)
        return torch.randint(layout.classes, self.targets.shape, generator=generator)

    def _loss(
        self,
        layout: Layout,
        labels: Tensor,
        favoured: Tensor,
        margin: float,
        refused: float = math.nan,
    ) -> float:
        """Return the loss on these labels, where the `favoured` classes' logits are `margin` ahead."""
        real = candidates(self.outputs)[layout.place]
        if layout.axis is None:
            scores = margin * (2.0 * favoured - 1)
        else:
            scored = favoured.roll(-1, 1) if layout.shifted else favoured
            scores = torch.zeros(*labels.shape, layout.classes)
            scores.scatter_(-1, scored[..., None], margin)
        if layout.probabilities:
            scores = scores.sigmoid() if layout.axis is None else scores.softmax(-1)
        scores = scores.movedim(-1, layout.axis or -1).reshape(real.shape).to(real)

        def made_up(leaf: Any) -> Any:
            if field_of(leaf, "logits") is real:
                leaf = copy.copy(leaf)
                object.__setattr__(leaf, "logits", scores)
            return scores if leaf is real else leaf

        try:
            return devices.on_cpu(
                self.criterion, tree_map(made_up, self.outputs), labels.to(self.targets)
            ).item()
        except Exception:  # such as a logit where it needs a probability
            return refused
