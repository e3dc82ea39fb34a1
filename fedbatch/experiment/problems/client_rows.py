"""From partitions and their preparation to the arrays that clients train and test on."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from clients.data import splits
from clients.data.client_data import ClientData
from clients.data.folds import ROWS_A_SITES_FOLD, dealt_folds
from clients.data.preparation import Preparation
from clients.data.tallies import HeldOut
from clients.support.arrays import Ints
from fedbatch.experiment.problems.partitions import Dealt, Partition
from fedbatch.experiment.problems.surveys import require_named_labels
from fedbatch.scenario.problem import Problem


def client_data_of(
    problem: Problem, parts: list[Partition], prepared: Preparation, ids: range, M: int
) -> ClientData:
    """Return the rows of the clients `ids`. With a file a client, `parts` has theirs alone."""
    kind, dense = problem.rows.split.kind, problem.objective.dense_rows
    ours = slice(None) if kind == "files" else slice(ids.start, ids.stop)
    classes = len(prepared.classes or ())

    def shards(pieces: list[Dealt], clients: slice) -> splits.Shards:
        taken = [piece.held(clients) for piece in pieces]
        features = [prepared.features(rows, dense) for rows in taken]
        stack: Any = np.vstack if dense else sparse.vstack
        targets = np.concatenate([prepared.targets(rows) for rows in taken])
        sizes = [len(own) for piece in pieces for own in piece.indices[clients]]
        return splits.in_turn(stack(features) if len(features) > 1 else features[0], targets, sizes)

    training = shards([part.training for part in parts], slice(None) if kind == "shared" else ours)
    for part in parts if kind == "files" else ():
        require_named_labels(part.training.held(), prepared)
    if kind == "shared":
        training = splits.shared(training.features, training.targets, ids)
    held_out = {}
    for role in parts[0].held_out:
        pieces = [part.held_out[role] for part in parts]
        if kind == "shared":
            pieces = [replace(pieces[0], indices=np.array_split(pieces[0].indices[0], M))]
        own = shards(pieces, ours)
        if kind == "files":
            folds = [
                _folds(p, range(i, i + 1), problem, ROWS_A_SITES_FOLD)
                for p, i in zip(pieces, ids, strict=True)
            ]
        else:
            first = sum(map(len, pieces[0].indices[: ids.start]))
            folds = [_folds(pieces[0], range(M), problem, 1)[first : first + len(own.targets)]]
        held_out[role] = HeldOut(own, np.concatenate(folds), positive=prepared.positive)
        if classes:
            unseen = np.maximum(own.targets - classes + 1, 0).astype(np.int64)
            held_out[role] = replace(
                held_out[role],
                shards=replace(own, targets=np.where(unseen, 0, own.targets)),
                unseen=unseen,
                unseen_labels=len(prepared.unseen) + 1,
            )
    return ClientData(training, held_out, classes)


def _folds(dealt: Dealt, ids: range, problem: Problem, fewest: int) -> Ints:
    """Return the folds of all of a file's held-out rows, client by client. A group has one fold."""
    if dealt.groups is None:
        return dealt_folds(np.array(list(map(len, dealt.indices))), ids, problem.stream, fewest)
    groups, places = np.unique(dealt.groups[np.concatenate(dealt.indices)], return_inverse=True)
    return dealt_folds(np.array([len(groups)]), ids[:1], problem.stream, fewest)[places]
