"""A model's losses and scores on all of some clients' rows, in batches that fit."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.func import vmap

from clients.data.folds import FOLDS
from clients.data.shards import places_within
from clients.objectives.neural.examples import Examples, Tensors
from clients.objectives.neural.faults import blaming, excusing_divergence
from clients.objectives.neural.flat import Flat, as_numbers
from clients.objectives.neural.items import Batch, Ragged
from clients.objectives.neural.profile import Profile
from clients.objectives.neural.reduction import Forward, Reduction, joined
from clients.objectives.neural.task import Task
from clients.support import streams
from clients.support.arrays import Floats, Ints
from clients.support.global_generators import seeded


class Groups(NamedTuple):
    """Sets of rows, each of which has a loss of its own.

    Attributes:
        clients: Each group's client, numbered from 0 within the cohort.
        sizes: The number of rows in each.
        rows: Their rows, one group after another.
    """

    clients: Ints
    sizes: Ints
    rows: Ints


class Chunk(NamedTuple):
    """Pieces of equal length, each of one group's rows."""

    groups: Ints
    rows: Ints
    """The row numbers, as [pieces, length]."""


class Scored(NamedTuple):
    """Arrays with an entry for each label: one a row, or one for each token that has one."""

    groups: Ints
    rows: Ints
    losses: Floats
    """Numbers whose mean over a group is that group's loss."""
    values: Any

    @classmethod
    def in_order(cls, parts: list["Scored"]) -> "Scored":
        if not parts:
            return cls(np.zeros(0, int), np.zeros(0, int), np.zeros(0), np.zeros(0))
        fields = [np.concatenate(field) for field in zip(*parts, strict=True)]
        order = np.argsort(fields[1], kind="stable")
        return cls(*(field[order] for field in fields))

    def totals(self, groups: int) -> tuple[Floats, Floats]:
        """Return each group's loss times its number of labels, and that number."""
        sums, labels = (np.bincount(self.groups, v, groups) for v in (self.losses, None))
        return sums.astype(float), labels.astype(float)


Reading = Callable[[Any, Tensor], Tensor]
"""A function of a batch's outputs and targets that returns what is kept, a row for each label."""


@dataclass(frozen=True)
class Evaluator:
    examples: Examples
    task: Task
    profile: Profile
    first_client: int
    folds: Ints | None = None
    """The fold of each held-out row."""
    subsets: Groups | None = None
    """The groups to score, where they are not the clients."""
    unseen: Ints | None = None
    """For each held-out row, 0 unless training lacks its label."""

    @cached_property
    def groups(self) -> Groups:
        if self.subsets:
            return self.subsets
        sizes = self.examples.sizes
        shared = sizes.all() and not self.examples.starts.any()
        sizes = sizes[:1] if shared else sizes
        return Groups(np.arange(len(sizes)), sizes, np.arange(sizes.sum()))

    @cached_property
    def reduction(self) -> Reduction:
        largest = int(self.examples.sizes.max())
        return self.profile.splitting.reduction(self.task, largest, self.profile.values_a_row)

    @cached_property
    def by_fold(self) -> "Evaluator":
        """The evaluator of each fold of each client."""
        assert self.folds is not None
        return self._subdivided(self.folds, FOLDS)

    @cached_property
    def one_by_one(self) -> "Evaluator":
        """The evaluator whose chunks are each of one client, for clients with models of their own."""
        return replace(self, profile=replace(self.profile, fuses_in_eval=False))

    @cached_property
    def unseen_apart(self) -> "Evaluator":
        """The evaluator in which rows with unseen labels add nothing to the others' loss."""
        if self.unseen is None or not self.unseen.any():
            return self
        return self._subdivided(self.unseen > 0, 2)

    def _subdivided(self, kinds: Any, count: int) -> "Evaluator":
        """Return the evaluator with each group divided by its rows' kinds, numbered below `count`."""
        clients, sizes, rows = self.groups
        cells = count * np.repeat(np.arange(len(sizes)), sizes) + kinds[rows]
        present, sizes = np.unique(cells, return_counts=True)
        order = rows[np.argsort(cells, kind="stable")]
        return replace(self, subsets=Groups(clients[present // count], sizes, order))

    @cached_property
    def without_fold(self) -> "Evaluator":
        """The evaluator of each client's other rows, for each group of `by_fold`."""
        (clients, sizes, order), examples = self.by_fold.groups, self.examples
        others = [
            np.setdiff1d(examples.starts[client] + np.arange(examples.sizes[client]), fold)
            for client, fold in zip(clients, np.split(order, np.cumsum(sizes)), strict=False)
        ]
        rows = np.concatenate([np.zeros(0, int), *others])
        return replace(self, subsets=Groups(clients, examples.sizes[clients] - sizes, rows))

    @cached_property
    def chunks(self) -> list[Chunk]:
        """The chunks that cover each group once. Small groups share a chunk, so their number costs nothing."""
        (_, sizes, order), most = self.groups, self.profile.rows_evaluated
        if self.profile.splitting.mixes:  # rows that are sorted by class would make odd batches
            key = streams.stream_key("evaluation", "order")
            draws = streams.fractions(key, 0, 0, places_within(sizes), 0)
            order = order[np.lexsort((draws, np.repeat(np.arange(len(sizes)), sizes)))]
        longest = most if self.reduction is Reduction.AVERAGED else max(sizes.max(initial=0), 1)
        counts, starts = -(-sizes // longest), np.cumsum(sizes) - sizes
        groups = np.repeat(np.arange(len(counts)), counts)
        offsets = longest * places_within(counts)
        lengths = np.minimum(sizes[groups] - offsets, longest)
        fuses, chunks = self.profile.fuses_in_eval and isinstance(self.examples, Tensors), []
        for length in np.unique(lengths).tolist():
            alike, step = np.flatnonzero(lengths == length), max(most // length * fuses, 1)
            for own in (alike[start : start + step] for start in range(0, len(alike), step)):
                places = (starts[groups[own]] + offsets[own])[:, None] + np.arange(length)
                chunks.append(Chunk(groups[own], order[places]))
        return chunks

    def _batches(self, group: int, rows: Ints, whole: bool = False) -> Iterator[tuple[Ints, Batch]]:
        """Yield each batch with its rows. A Dataset's random draws are always the same."""
        most = len(rows) if whole else self.profile.rows_evaluated
        for piece in np.split(rows, range(most, len(rows), most)):
            with (
                blaming(self._client(group), "loading rows"),
                self._seeded(group, piece, not isinstance(self.examples, Tensors)),
            ):
                batches = (
                    [self.examples.at_once(piece)] if whole else self.examples.in_batches(piece)
                )
            for batch in batches:
                own, piece = np.split(piece, [len(batch.targets)])
                yield own, batch

    def _client(self, group: int) -> int:
        """Return the group's client, numbered as in the whole federation."""
        return self.first_client + int(self.groups.clients[group])

    def _seeded(self, group: int, rows: Ints, needed: bool) -> Any:
        place = rows[0] - self.examples.starts[self.groups.clients[group]]
        purpose = f"torch {self._client(group)} {place}"
        return seeded("evaluation", purpose) if needed else nullcontext()

    def targets(self) -> Scored:
        """Return the labels as its `values`, and no losses."""
        layout = self.task.layout

        def entries(groups: Any, rows: Ints, targets: Tensor) -> Scored:
            values = layout.labels(targets) if layout else targets.reshape(len(targets), -1)
            fractions = layout and targets.is_floating_point() and (targets % 1).nan_to_num().any()
            values = targets.reshape(-1) if fractions else values
            return self._entries(groups, rows, np.zeros(rows.shape[:-1]), values, targets)

        if isinstance(self.examples, Tensors):
            whole = self.examples.whole.targets
            parts = [entries(*c, whole[torch.from_numpy(c.rows.ravel())]) for c in self.chunks]
        else:
            parts = [
                entries(group, rows, batch.targets)
                for (group,), (piece,) in self.chunks
                for rows, batch in self._batches(group, piece)
            ]
        if len({part.values.shape[1:] for part in parts}) > 1:  # they differ in length
            parts = [part._replace(values=np.full((len(part.rows), 1), np.nan)) for part in parts]
        return Scored.in_order(parts)

    @torch.no_grad()
    def score(self, net: Flat, chunk: Chunk, reading: Reading) -> list[Scored]:
        """Return the losses and readings of a chunk, at the module's present parameters."""
        if len(chunk.groups) > 1:
            batches = self.examples.take(chunk.rows)
            try:
                losses, values = vmap(lambda b: self._measure(reading, Forward.of(net, b)))(batches)
            except Exception:  # piece by piece, the error gets its client, or is excused
                net.realias()
            else:
                flat = (each.flatten(0, 1) for each in (values, batches.targets))
                return [self._entries(*chunk, as_numbers(losses), *flat)]
        scored = []
        for group, piece in zip(*chunk, strict=True):
            for rows, batch, made in self._passes(net, group, piece):
                with self._running(net, group, rows, batch):
                    loss, values = self._measure(reading, made)
                scored.append(self._entries(group, rows, as_numbers(loss), values, made.targets))
        return scored

    def _passes(self, net: Flat, group: int, rows: Ints) -> Iterable[tuple[Ints, Batch, Forward]]:
        """Return the outputs for each call of the loss, with their rows and one of their batches."""

        def run(whole: bool) -> Iterator[tuple[Ints, Batch, Forward]]:
            for own, batch in self._batches(group, rows, whole):
                with self._running(net, group, own, batch):
                    made = Forward.of(net, batch)
                yield own, batch, made

        if self.reduction is Reduction.AVERAGED:
            return run(whole=False)
        if self.reduction is Reduction.JOINED:
            parts = []
            for _, batch, made in run(whole=False):  # noqa: B007
                parts.append(made)
            if together := parts[0] if len(parts) == 1 else joined(parts):
                return [(rows, batch, together)]
        with suppress(Ragged):
            return list(run(whole=True))
        return run(whole=False)  # neither items nor outputs make a batch, so each has its own loss

    @contextmanager
    def _running(self, net: Flat, group: int, rows: Ints, batch: Batch) -> Iterator[None]:
        with (
            blaming(self._client(group), "evaluating"),
            self._seeded(group, rows, self.profile.random_in_eval),
            excusing_divergence(net, batch),
        ):
            yield

    def _measure(self, reading: Reading, made: Forward) -> tuple[Tensor, Tensor]:
        return self.task.criterion(*made).reshape(()), reading(*made)

    def _entries(
        self, groups: Any, rows: Ints, losses: Floats, values: Tensor, targets: Tensor
    ) -> Scored:
        """Return an entry for each label.

        `groups` and `losses` have a number for each piece of `rows`.
        """
        layout, numbers = self.task.layout, as_numbers(values)
        a_piece = len(numbers) // np.size(groups)
        entries = Scored(
            np.repeat(groups, a_piece),
            np.repeat(rows, len(numbers) // rows.size),
            np.repeat(losses, a_piece),
            numbers,
        )
        if not layout:
            return entries
        labelled = layout.labelled(targets).cpu().numpy()
        return Scored(*(field[labelled] for field in entries))
