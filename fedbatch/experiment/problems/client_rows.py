"""From partitions and their preparation to the arrays that clients train and test on."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from clients.data.client_data import ClientData
from clients.data.dealing import Dealt
from clients.data.folds import ROWS_A_SITES_FOLD, dealt_folds
from clients.data.preparation import Preparation
from clients.data.shards import Shards, in_turn, shared
from clients.data.tallies import HeldOut
from clients.objectives._keys import Federation
from clients.support.arrays import Ints
from fedbatch.experiment.problems.partitions import Partition, partition
from fedbatch.experiment.problems.surveys import agree, require_named_labels, survey_of
from fedbatch.scenario.problem import Problem


class Loaded(NamedTuple):
    """The files that some clients need, and how their rows become features."""

    parts: list[Partition]
    preparation: Preparation


def with_rows(federation: Federation, problem: Problem, loaded: Loaded | None) -> Federation:
    """Return the federation with its clients' rows, which may settle M."""
    parts, prepared = loaded or _load(problem, federation)
    federation = replace(federation, M=federation.M or len(parts[0].training.indices))
    data = _client_data(problem, parts, prepared, federation.ids, federation.M)
    return replace(federation, data=data, preparation=prepared)


def _load(problem: Problem, federation: Federation) -> Loaded:
    if problem.agreed:  # a site reads its own files and no others
        files = range(federation.M) if problem.pooled else federation.ids
        parts = [partition(problem, file) for file in files]
        return Loaded(parts, Preparation.from_text(problem.agreed))
    whole = partition(problem)
    return Loaded([whole], agree(problem, [survey_of(problem, whole)]))


def _client_data(
    problem: Problem, parts: list[Partition], prepared: Preparation, ids: range, M: int
) -> ClientData:
    """Return the rows of the clients `ids`. With a file a client, `parts` has theirs alone."""
    split, dense = problem.rows.dealer, problem.objective.traits.dense_rows
    ours = slice(None) if split.per_file else slice(ids.start, ids.stop)

    def shards(pieces: list[Dealt], clients: slice) -> Shards:
        taken = [piece.held(clients) for piece in pieces]
        features = [prepared.features(rows, dense) for rows in taken]
        stack: Any = np.vstack if dense else sparse.vstack
        targets = np.concatenate([prepared.targets(rows) for rows in taken])
        sizes = [len(own) for piece in pieces for own in piece.indices[clients]]
        return in_turn(stack(features) if len(features) > 1 else features[0], targets, sizes)

    has_all = split.shares_rows or problem.pooled
    training = shards([part.training for part in parts], slice(None) if has_all else ours)
    for part in parts if split.per_file else ():
        require_named_labels(part.training.held(), prepared)
    if has_all:
        training = shared(training.features, training.targets, ids)
        parts = parts[ids.start : ids.stop] if split.per_file else parts
    held_out = {}
    for role in parts[0].held_out:
        pieces = [part.held_out[role] for part in parts]
        if split.shares_rows:
            pieces = [replace(pieces[0], indices=np.array_split(pieces[0].indices[0], M))]
        own = shards(pieces, ours)
        if split.per_file:
            sites = zip(pieces, ids, strict=True)
            folds = [_folds(p, range(i, i + 1), problem, ROWS_A_SITES_FOLD) for p, i in sites]
        else:
            first = sum(map(len, pieces[0].indices[: ids.start]))
            folds = [_folds(pieces[0], range(M), problem, 1)[first : first + len(own.targets)]]
        held_out[role] = _held_out(own, np.concatenate(folds), prepared)
        if split.per_file:
            held_out[role] = replace(
                held_out[role], groups=np.array(list(map(_groups, pieces)), float)
            )
    return ClientData(training, held_out, len(prepared.classes or ()))


def _held_out(rows: Shards, folds: Ints, prepared: Preparation) -> HeldOut:
    if not prepared.classes:
        return HeldOut(rows, folds)
    unseen = np.maximum(rows.targets - len(prepared.classes) + 1, 0).astype(np.int64)
    rows = replace(rows, targets=np.where(unseen, 0, rows.targets))
    return HeldOut(rows, folds, unseen, len(prepared.unseen) + 1, prepared.positive)


def _groups(site: Dealt) -> int:
    (rows,) = site.indices
    return len(rows if site.groups is None else np.unique(site.groups[rows]))


def _folds(dealt: Dealt, ids: range, problem: Problem, fewest: int) -> Ints:
    """Return the folds of all of a file's held-out rows, client by client. A group has one fold."""
    if dealt.groups is None:
        return dealt_folds(np.array(list(map(len, dealt.indices))), ids, problem.stream, fewest)
    groups, places = np.unique(dealt.groups[np.concatenate(dealt.indices)], return_inverse=True)
    return dealt_folds(np.array([len(groups)]), ids[:1], problem.stream, fewest)[places]
