"""Counting the losses and errors of each lane's model on held-out rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from clients.data.folds import FOLDS
from clients.data.histograms import FIRST_EDGES, binned_auc, histograms, scored_columns
from clients.data.shards import Shards
from clients.protocol.replies import Tally
from clients.protocol.requests import Evaluate
from clients.support.arrays import Arrays, Floats, Ints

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
        threshold: Where a row has several labels of 0 or 1, the output above which one is predicted.
            Any other value stands for an unknown label.
        groups: At sites with files of their own, how many patients or other groups each one's rows are of.
    """

    shards: Shards
    folds: Ints
    unseen: Ints | None = None
    unseen_labels: int = 0
    positive: int = 1
    threshold: float | None = None
    groups: Floats | None = None

    def moved(self, shifts: Ints, count: int) -> "HeldOut":
        """Return it with each client's rows moved so far along the folds, and then into the first `count`."""
        return replace(
            self, folds=(self.folds + np.repeat(shifts, self.shards.sizes)) % FOLDS % count
        )

    def tally(
        self,
        request: Evaluate,
        role: str,
        honest: Any,
        classes: int,
        score: LaneScorer,
        by_fold: bool,
        by_client: bool,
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
        labels = rows if self.threshold is None else rows.label_by_label()
        if by_client:
            folds = rows.owners * rows.count + rows.folds
            apart = replace(rows, folds=folds, count=rows.clients * rows.count)
            labels_apart = apart if self.threshold is None else apart.label_by_label()
        sums, each, worst, kept = list[Arrays](), list[Arrays](), [], []
        for lane in range(len(request.x)):
            losses, outputs = (values[counted] for values in score(lane))
            if unseen is not None:
                losses = np.where((unseen > 0) & np.isfinite(losses), UNSEEN_LOSS, losses)
            if self.threshold is None:
                predicted = _likeliest(outputs, classes) if classes else None
            else:
                predicted = rows.by_column(outputs > self.threshold)
            if swapped and predicted is not None:
                predicted = np.where(predicted < 0, -1, 1 - predicted)
            sums.append(rows.losses(losses) | labels.counts(predicted, request.counts))
            if by_client:
                each.append(apart.losses(losses) | labels_apart.counts(predicted, request.counts))
            if request.counts and predicted is not None:
                worst.append(labels.worst_errors(predicted))
            if request.outputs or request.histograms:
                outputs = _classes_swapped(outputs) if swapped else outputs
            if request.outputs:
                kept.append(outputs)
            if request.histograms_by_fold if by_fold else request.histograms:
                scored = (
                    *scored_columns(rows.targets, outputs, classes, rows.classes, self.threshold),
                    request.edges[role][lane] if request.edges else FIRST_EDGES,
                )
                sums[-1]["histograms"] = histograms(*scored, rows.folds, rows.count)
                if by_client and not by_fold:  # a site's own histogram would list its rows' scores
                    each[-1]["auc"] = binned_auc(histograms(*scored, rows.owners, rows.clients))[0]

        def stacked(lanes: list[Floats]) -> Floats:
            return np.array(lanes, float) if by_fold else np.array(lanes, float)[:, 0]

        def clients_first(name: str) -> Floats:
            lanes = np.array([own[name] for own in each], float)
            shape = len(lanes), rows.clients, *[FOLDS] * by_fold, *lanes.shape[2:]
            return lanes.reshape(shape).swapaxes(0, 1)

        by_row: dict[str, Any] = {"targets": rows.targets, "folds": rows.folds}
        return Tally(
            {name: stacked([own[name] for own in sums]) for name in sums[0]},
            {"error": stacked(worst)} if worst else {},
            {name: clients_first(name) for name in (each[0] if by_client else ())},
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
    columns: int = 0
    """The number of labels in a row, where each entry is one of a row's several labels."""

    def label_by_label(self) -> "_Rows":
        """Return each known label as a row of its own. Column c has the classes 2c and 2c + 1."""
        rows, columns = np.nonzero(self._known)[0], self.targets.shape[1]
        targets = self.by_column(self.targets == 1).astype(float)
        owners, folds = self.owners[rows], self.folds[rows]
        return _Rows(targets, owners, folds, self.count, self.clients, 2 * columns, columns)

    def by_column(self, yes: Any) -> Ints:
        return (2 * np.arange(yes.shape[1]) + yes)[self._known]

    @cached_property
    def _known(self) -> Any:
        return np.isin(self.targets, (0, 1))

    @cached_property
    def labels(self) -> Ints:
        return self.targets.astype(np.int64)

    @cached_property
    def sizes(self) -> Floats:
        return _totals(self.folds, None, self.count)

    def losses(self, losses: Floats) -> Arrays:
        """Return each fold's number of rows and sum of losses."""
        return {"rows": self.sizes, "loss": _totals(self.folds, losses, self.count)}

    def counts(self, predicted: Ints | None, by_class: bool) -> Arrays:
        """Return each fold's counts. Those by class have an axis of columns first, if there are any."""
        if predicted is None:
            return {}
        labels, right = self.labels, predicted == self.labels
        sums = {"labels": self.sizes, "errors": self.sizes - _totals(self.folds, right, self.count)}
        if not by_class:
            return sums
        known = predicted >= 0
        shape = (self.count, self.columns, 2) if self.columns else (self.count, -1)
        counted = {
            "right": (labels, right),
            "actual": (labels, None),
            "predicted": (predicted * known, known),
        }
        for name, (kinds, weights) in counted.items():
            sums[name] = self._table(kinds, self.classes, weights).T.reshape(shape)
        return sums

    def worst_errors(self, predicted: Ints) -> Floats:
        """Return the largest error of a client: on all its rows, or else without each fold."""
        errors = self._table(self.owners, self.clients, predicted != self.targets)
        rows = self._table(self.owners, self.clients, None)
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
