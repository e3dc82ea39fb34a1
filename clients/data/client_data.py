"""Clients that hold rows of data: drawing from them, describing them, and testing on them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from clients.data.shards import Shards
from clients.data.tallies import HeldOut
from clients.protocol.replies import Description, Evaluation
from clients.protocol.requests import Evaluate
from clients.support.arrays import Floats

_CLASSES_DESCRIBED = 50

Scorer = Callable[[str, bool, int], tuple[Floats, Floats]]
"""A `LaneScorer` whose first arguments are the rows' role and whether they are summed by fold."""


@dataclass(frozen=True)
class ClientData:
    training: Shards
    held_out: dict[str, HeldOut] = field(default_factory=dict)
    """The `test` and the `validation` rows."""
    classes: int = 0
    """The number of classes. If there are any, each target is the number of one."""
    labelled: bool = True
    """Whether `training` has the targets. It only counts the rows of a user's Datasets."""

    def describe(self, curvature: Floats, start: Floats) -> Description:
        shards, listed = self.training, self.labelled and 0 < self.classes <= _CLASSES_DESCRIBED
        return Description(
            shards.sizes.astype(np.float64),
            curvature,
            start,
            {role: rows.shards.sizes.astype(np.float64) for role, rows in self.held_out.items()},
            shards.sums(shards.targets[:, None] == np.arange(self.classes)) if listed else None,
            classes=self.classes,
            held_out_groups={
                role: own.groups for role, own in self.held_out.items() if own.groups is not None
            },
        )

    def tested(
        self, found: Evaluation, request: Evaluate, held: slice, score: Scorer
    ) -> Evaluation:
        """Return the evaluation with the tallies of each lane's model on the held-out rows."""
        honest = request.weights[held] > 0
        moved = {
            role: self.held_out[role].moved(shifts[held], count)
            for role, (shifts, count) in request.fold_moves.items()
        }
        in_all, by_fold = (
            {
                role: rows.tally(
                    request,
                    role,
                    honest,
                    self.classes,
                    partial(score, role, folded),
                    folded,
                    apart and role == "test",
                )
                for role, rows in (self.held_out | moved).items()
                if role in roles
            }
            for roles, folded, apart in (
                (request.roles, False, request.by_client),
                (request.roles_by_fold, True, request.by_client_and_fold),
            )
        )
        return replace(found, held_out=in_all, by_fold=by_fold)
