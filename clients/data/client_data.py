"""Clients that hold rows of data: drawing from them, describing them, and testing on them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from clients.arrays import Floats, Ints
from clients.data.splits import Shards, in_turn
from clients.replies import Description, Tally
from clients.requests import Evaluate

_CLASSES_DESCRIBED = 50

Scorer = Callable[[str, int], tuple[Floats, Floats]]
"""Returns, for a role's rows and a lane, each row's loss and its logits or predicted values.

Unless outputs are asked for, a flat array of the likeliest classes may stand in for the logits.
"""


@dataclass(frozen=True)
class HeldOut:
    shards: Shards
    unseen: Ints
    """Counts each client's further rows, whose label no training row has. They are all wrong."""


@dataclass(frozen=True)
class ClientData:
    training: Shards
    held_out: dict[str, HeldOut] = field(default_factory=dict)
    """Has the `test` and the `validation` rows."""
    classes: int = 0
    """Counts the classes. If there are any, each target is the number of one."""
    labelled: bool = True
    """Is false where the training rows lie in a user's Datasets, and the shards only count them."""

    def describe(self, curvature: Floats, start: Floats) -> Description:
        shards, listed = self.training, self.labelled and 0 < self.classes <= _CLASSES_DESCRIBED
        return Description(
            shards.sizes.astype(np.float64),
            curvature,
            start,
            {role: rows.shards.sizes.astype(np.float64) for role, rows in self.held_out.items()},
            shards.sums(shards.targets[:, None] == np.arange(self.classes)) if listed else None,
            classes=self.classes,
        )

    def tallies(self, request: Evaluate, held: slice, score: Scorer) -> dict[str, Tally]:
        """Return what the held-out rows say of each lane's model."""
        roles = (role for role in request.roles if role in self.held_out)
        return {
            role: self._tally(role, request, request.weights[held] > 0, score) for role in roles
        }

    def _tally(self, role: str, request: Evaluate, honest: Any, score: Scorer) -> Tally:
        shards, unseen, lanes = (
            self.held_out[role].shards,
            self.held_out[role].unseen,
            len(request.x),
        )
        counted, unseen = np.repeat(honest, shards.sizes), unseen * honest
        shards = in_turn(None, shards.targets[counted], (shards.sizes * honest).tolist())
        labels, sizes = shards.targets.astype(np.int64), shards.sizes + unseen
        tally, kept = Tally({"rows": np.full(lanes, float(len(labels)))}), []

        def note(name: str, lane: int, value: Any) -> None:
            tally.sums.setdefault(name, np.zeros((lanes, *np.shape(value))))[lane] = value

        for lane in range(lanes):
            losses, outputs = (values[counted] for values in score(role, lane))
            note("loss", lane, losses.sum())
            by_client = request.by_client and lane == 0
            if by_client:
                tally.by_client["loss"] = shards.sums(losses) / shards.sizes
            if self.classes:
                predicted = (
                    outputs.astype(np.int64)
                    if outputs.ndim == 1
                    else class_logits(outputs).argmax(axis=1)
                )
                wrong = predicted != labels
                note("errors", lane, wrong.sum() + unseen.sum())
                note("attempts", lane, sizes.sum())
                if by_client:
                    tally.by_client["error"] = (shards.sums(wrong) + unseen) / sizes
                if request.counts:
                    for name, own in (
                        ("right", labels[~wrong]),
                        ("predicted", predicted),
                        ("actual", labels),
                    ):
                        note(name, lane, np.bincount(own, minlength=self.classes)[: self.classes])
                    errors = (shards.sums(wrong) + unseen) / np.maximum(sizes, 1)
                    tally.largest.setdefault("error", np.zeros(lanes))[lane] = errors.max()
            if request.outputs:
                kept.append(outputs)
        if kept:
            tally.by_row.update(outputs=np.stack(kept, axis=1), targets=shards.targets)
        return tally


def class_logits(outputs: Floats) -> Floats:
    """Return a logit for each class on the last axis. A single one is that of the second of two."""
    return (
        np.concatenate([np.zeros_like(outputs), outputs], axis=-1)
        if outputs.shape[-1] == 1
        else outputs
    )
