"""Counting what held-out rows say of each lane's model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from clients.arrays import Arrays, Floats, Ints
from clients.data.folds import FOLDS
from clients.data.splits import Shards
from clients.replies import Tally
from clients.requests import Evaluate

LaneScorer = Callable[[int], tuple[Floats, Floats]]
"""A function of a lane, which returns each row's loss and its logits or predicted values.

Unless outputs are asked for, a flat array of the likeliest classes may stand in for the logits.
"""


UNSEEN_LOSS = float(-np.log(np.finfo(float).eps))
"""The loss of a row whose label the model cannot give: scikit-learn's log loss of probability 0."""


@dataclass(frozen=True)
class HeldOut:
    """Clients' test or validation rows.

    Attributes:
        folds: Each row's fold.
        unseen: For each row, 0 if training has its label, and otherwise that label's number from 1
            among those that training lacks. Such a row's target in `shards` is a mere stand-in.
        unseen_labels: How many such numbers there are, over all clients.
        positive: Which of two classes is the positive one. Tallies count it as the second.
    """

    shards: Shards
    folds: Ints
    unseen: Ints | None = None
    unseen_labels: int = 0
    positive: int = 1

    def tally(
        self, request: Evaluate, honest: Any, classes: int, score: LaneScorer, by_fold: bool
    ) -> Tally:
        """Return the tally of the honest clients' rows, in all or else fold by fold."""
        counted, sizes = np.repeat(honest, self.shards.sizes), self.shards.sizes * honest
        targets, swapped = self.shards.targets[counted], classes == 2 and self.positive == 0
        targets = 1 - targets if swapped else targets
        if (unseen := None if self.unseen is None else self.unseen[counted]) is not None:
            targets = np.where(unseen, classes - 1 + unseen, targets)
        rows = _Rows(
            targets,
            np.repeat(np.arange(len(sizes)), sizes),
            self.folds[counted] * by_fold,
            FOLDS if by_fold else 1,
            len(sizes),
            classes + self.unseen_labels,
        )
        sums, worst, by_client, kept = list[Arrays](), [], Arrays(), []
        for lane in range(len(request.x)):
            losses, outputs = (values[counted] for values in score(lane))
            if unseen is not None:
                losses = np.where((unseen > 0) & np.isfinite(losses), UNSEEN_LOSS, losses)
            predicted = _likeliest(outputs, classes) if classes else None
            if swapped and predicted is not None:
                predicted = np.where(predicted < 0, -1, 1 - predicted)
            sums.append(rows.sums(losses, predicted, request.counts))
            if request.by_client and not (lane or by_fold):
                by_client = rows.by_client(losses, predicted)
            if request.counts and predicted is not None:
                worst.append(rows.worst_errors(predicted))
            if request.outputs:
                kept.append(_classes_swapped(outputs) if swapped else outputs)

        def stacked(lanes: list[Floats]) -> Floats:
            return np.array(lanes, float) if by_fold else np.array(lanes, float)[:, 0]

        by_row: dict[str, Any] = {"targets": rows.targets, "folds": rows.folds}
        return Tally(
            {name: stacked([own[name] for own in sums]) for name in sums[0]},
            {"error": stacked(worst)} if worst else {},
            by_client,
            by_row | {"outputs": np.stack(kept, axis=1)} if kept else {},
        )


@dataclass(frozen=True)
class _Rows:
    """The rows that count, in `count` folds. `classes` includes those that training lacks."""

    targets: Floats
    owners: Ints
    folds: Ints
    count: int
    clients: int
    classes: int

    @cached_property
    def labels(self) -> Ints:
        return self.targets.astype(np.int64)

    @cached_property
    def sizes(self) -> Floats:
        return _totals(self.folds, None, self.count)

    def sums(self, losses: Floats, predicted: Ints | None, by_class: bool) -> Arrays:
        """Return each fold's sums."""
        sums = {"rows": self.sizes, "loss": _totals(self.folds, losses, self.count)}
        if predicted is None:
            return sums
        labels, right = self.labels, predicted == self.labels
        sums["errors"] = self.sizes - _totals(self.folds, right, self.count)
        if by_class:
            sums["right"] = self._table(labels, self.classes, right).T
            sums["actual"] = self._table(labels, self.classes, None).T
            known = predicted >= 0
            sums["predicted"] = self._table(predicted * known, self.classes, known).T
        return sums

    def by_client(self, losses: Floats, predicted: Ints | None) -> Arrays:
        rows, loss = (_totals(self.owners, each, self.clients) for each in (None, losses))
        if predicted is None:
            return {"loss": loss / rows}
        error = _totals(self.owners, predicted != self.targets, self.clients) / rows
        return {"loss": loss / rows, "error": error, "accuracy": 1 - error}

    def worst_errors(self, predicted: Ints) -> Floats:
        """Return the largest error of a client: on all its rows, or else without each fold."""
        errors, rows = (
            self._table(self.owners, self.clients, each)
            for each in (predicted != self.targets, None)
        )
        errors, rows = (
            each.sum(axis=1)[:, None] - each * (self.count > 1) for each in (errors, rows)
        )
        return (errors / np.maximum(rows, 1)).max(axis=0)

    def _table(self, kinds: Ints, size: int, weights: Any) -> Floats:
        """Return the rows' weights summed by kind and fold, as [size, folds]."""
        cells = _totals(kinds * self.count + self.folds, weights, size * self.count)
        return cells.reshape(size, self.count)


def _totals(kinds: Ints, weights: Any, size: int) -> Floats:
    return np.bincount(kinds, weights, size).astype(float, copy=False)


def _likeliest(outputs: Floats, classes: int) -> Ints:
    """Return each row's predicted class, or -1 where a model's spare output wins."""
    best: Any = outputs
    if outputs.ndim > 1:
        best = outputs[:, 0] > 0 if outputs.shape[1] == 1 else outputs.argmax(axis=1)
    return np.where(best < classes, best, -1).astype(np.int64)


def _classes_swapped(logits: Floats) -> Floats:
    """Return the logits with the first two classes in each other's place."""
    return -logits if logits.shape[1] == 1 else logits[:, [1, 0, *range(2, logits.shape[1])]]
