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


@dataclass(frozen=True)
class HeldOut:
    shards: Shards
    unseen: Ints
    """Each client's further rows, whose label no training row has. They are all wrong."""
    folds: Ints
    """Each row's fold."""

    def tally(
        self, request: Evaluate, honest: Any, classes: int, score: LaneScorer, by_fold: bool
    ) -> Tally:
        """Return the tally of the honest clients' rows, in all or else fold by fold."""
        counted, sizes = np.repeat(honest, self.shards.sizes), self.shards.sizes * honest
        rows = _Rows(
            self.shards.targets[counted],
            np.repeat(np.arange(len(sizes)), sizes),
            self.folds[counted] * by_fold,
            FOLDS if by_fold else 1,
            self.unseen * honest,
            classes,
        )
        sums, worst, by_client, kept = list[Arrays](), [], Arrays(), []
        for lane in range(len(request.x)):
            losses, outputs = (values[counted] for values in score(lane))
            predicted = _likeliest(outputs) if classes else None
            sums.append(rows.sums(losses, predicted, request.counts))
            if request.by_client and not (lane or by_fold):
                by_client = rows.by_client(losses, predicted)
            if request.counts and predicted is not None:
                worst.append(rows.worst_errors(predicted))
            kept += [outputs] * request.outputs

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
    """The rows that count, in `count` folds. Rows with unseen labels are spread evenly over them."""

    targets: Floats
    owners: Ints
    folds: Ints
    count: int
    unseen: Ints
    classes: int

    @cached_property
    def labels(self) -> Ints:
        return self.targets.astype(np.int64)

    @cached_property
    def sizes(self) -> Arrays:
        """The sums that are the same in every lane."""
        rows, unseen = _totals(self.folds, None, self.count), self.unseen.sum() / self.count
        return {"rows": rows} | ({"attempts": rows + unseen} if self.classes else {})

    def sums(self, losses: Floats, predicted: Ints | None, by_class: bool) -> Arrays:
        """Return each fold's sums."""
        sums = self.sizes | {"loss": _totals(self.folds, losses, self.count)}
        if predicted is None:
            return sums
        labels, right = self.labels, predicted == self.labels
        sums["errors"] = sums["attempts"] - _totals(self.folds, right, self.count)
        if by_class:
            sums["right"] = self._table(labels, self.classes, right).T
            sums["actual"] = self._table(labels, self.classes, None).T
            known = predicted < self.classes  # a model may have more outputs than there are classes
            sums["predicted"] = self._table(predicted * known, self.classes, known).T
        return sums

    def by_client(self, losses: Floats, predicted: Ints | None) -> Arrays:
        rows, loss = (_totals(self.owners, each, len(self.unseen)) for each in (None, losses))
        if predicted is None:
            return {"loss": loss / rows}
        errors = _totals(self.owners, predicted != self.targets, len(rows)) + self.unseen
        error = errors / (rows + self.unseen)
        return {"loss": loss / rows, "error": error, "accuracy": 1 - error}

    def worst_errors(self, predicted: Ints) -> Floats:
        """Return the largest error of a client: on all its rows, or else without each fold."""
        errors, rows = (
            self._table(self.owners, len(self.unseen), each)
            for each in (predicted != self.targets, None)
        )
        errors, rows = (
            (each.sum(axis=1) + self.unseen)[:, None] - each * (self.count > 1)
            for each in (errors, rows)
        )
        return (errors / np.maximum(rows, 1)).max(axis=0)

    def _table(self, kinds: Ints, size: int, weights: Any) -> Floats:
        """Return the rows' weights summed by kind and fold, as [size, folds]."""
        cells = _totals(kinds * self.count + self.folds, weights, size * self.count)
        return cells.reshape(size, self.count)


def _totals(kinds: Ints, weights: Any, size: int) -> Floats:
    return np.bincount(kinds, weights, size).astype(float, copy=False)


def _likeliest(outputs: Floats) -> Ints:
    if outputs.ndim == 1:
        return outputs.astype(np.int64)
    return (outputs[:, 0] > 0).astype(np.int64) if outputs.shape[1] == 1 else outputs.argmax(axis=1)
