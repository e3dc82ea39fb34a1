"""A model's losses and scores on all of some clients' rows, in batches that fit."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.func import vmap

from clients.arrays import Floats, Ints
from clients.data.folds import FOLDS
from clients.objectives.neural import isolation
from clients.objectives.neural.examples import Examples, Tensors
from clients.objectives.neural.faults import blaming, excusing_divergence
from clients.objectives.neural.flat import Flat, as_numbers
from clients.objectives.neural.habits import Habits
from clients.objectives.neural.items import Batch
from clients.objectives.neural.scores import IGNORED, candidates
from clients.objectives.neural.task import Task


class Chunk(NamedTuple):
    """Pieces of equal length, each of one client's rows."""

    clients: Ints
    """Are numbered from 0 within the cohort."""
    rows: Ints
    """Is [pieces, length]."""


class Scored(NamedTuple):
    """Has an entry for each label: one a row, or one for each token that has one."""

    clients: Ints
    rows: Ints
    losses: Floats
    """Has the mean loss of the label's batch."""
    values: Any

    @classmethod
    def in_order(cls, parts: list["Scored"]) -> "Scored":
        if not parts:
            return cls(np.zeros(0, int), np.zeros(0, int), np.zeros(0), np.zeros(0))
        fields = [np.concatenate(field) for field in zip(*parts, strict=True)]
        order = np.argsort(fields[1], kind="stable")
        return cls(*(field[order] for field in fields))


Reading = Callable[[Any, Tensor], Tensor]
"""Returns what is kept of a batch's outputs and targets, with a row for each label."""


@dataclass(frozen=True)
class Evaluator:
    examples: Examples
    task: Task
    habits: Habits
    first_client: int
    folds: Ints | None = None
    """The fold of each held-out row."""
    parts_folds: bool = False

    @cached_property
    def by_fold(self) -> "Evaluator":
        """The evaluator that keeps folds apart, since a loss is known only for a whole batch."""
        return replace(self, parts_folds=True)

    @cached_property
    def chunks(self) -> list[Chunk]:
        """Cover each row once. Small clients share a chunk, so their number costs nothing."""
        (owners, sizes, order), most = self._groups(), self.habits.rows_evaluated
        counts, starts = -(-sizes // most), np.cumsum(sizes) - sizes
        groups = np.repeat(np.arange(len(counts)), counts)
        offsets = most * (np.arange(len(groups)) - np.repeat(np.cumsum(counts) - counts, counts))
        lengths = np.minimum(sizes[groups] - offsets, most)
        fuses, chunks = self.habits.fuses_at_rest and isinstance(self.examples, Tensors), []
        for length in np.unique(lengths).tolist():
            alike, step = np.flatnonzero(lengths == length), most // length if fuses else 1
            for own in (alike[start : start + step] for start in range(0, len(alike), step)):
                places = (starts[groups[own]] + offsets[own])[:, None] + np.arange(length)
                chunks.append(Chunk(owners[groups[own]], order[places]))
        return chunks

    def _groups(self) -> tuple[Ints, Ints, Ints]:
        """Return the client and the size of each group that no piece may leave, and their rows in turn."""
        sizes = self.examples.sizes
        sizes = (
            sizes[:1] if sizes.all() and not self.examples.starts.any() else sizes
        )  # shared rows
        clients = np.arange(len(sizes))
        if self.folds is None or not self.parts_folds:
            return clients, sizes, np.arange(sizes.sum())
        groups = FOLDS * np.repeat(clients, sizes) + self.folds
        present, sizes = np.unique(groups, return_counts=True)
        return present // FOLDS, sizes, np.argsort(groups, kind="stable")

    def _pieces(self, chunk: Chunk) -> Iterator[tuple[int, Ints, Batch]]:
        """Yield each batch with its client and its rows. A Dataset's random draws are always the same."""
        for client, rows in zip(chunk.clients.tolist(), chunk.rows, strict=True):
            plain = isinstance(self.examples, Tensors)
            with (
                blaming(self.first_client + client, "loading rows"),
                self._seeded(client, rows, not plain),
            ):
                batches = self.examples.in_batches(rows)
            for batch in batches:
                own, rows = np.split(rows, [len(batch.targets)])
                yield client, own, batch

    def _seeded(
        self, client: int, rows: Ints, needed: bool, device: torch.device | None = None
    ) -> Any:
        purpose = f"torch {self.first_client + client} {rows[0] - self.examples.starts[client]}"
        return isolation.seeded("evaluation", purpose, device) if needed else nullcontext()

    def targets(self) -> Scored:
        """Return the labels as its `values`, and no losses."""
        layout = self.task.layout

        def entries(clients: Any, rows: Ints, targets: Tensor) -> Scored:
            values = layout.labels(targets) if layout else targets.reshape(len(targets), -1)
            whole = not (layout and targets.is_floating_point()) or bool((targets % 1 == 0).all())
            values = values if whole else targets.reshape(-1)
            return self._entries(clients, rows, np.zeros(rows.shape[:-1]), values, targets)

        if isinstance(self.examples, Tensors):
            whole = self.examples.whole.targets
            parts = [entries(*c, whole[torch.from_numpy(c.rows.ravel())]) for c in self.chunks]
        else:
            pieces = (piece for chunk in self.chunks for piece in self._pieces(chunk))
            parts = [entries(client, rows, batch.targets) for client, rows, batch in pieces]
        if len({part.values.shape[1:] for part in parts}) > 1:  # they differ in length
            parts = [part._replace(values=np.full((len(part.rows), 1), np.nan)) for part in parts]
        return Scored.in_order(parts)

    @torch.no_grad()
    def score(self, net: Flat, chunk: Chunk, reading: Reading) -> list[Scored]:
        """Return what the module, as it stands, makes of a chunk."""
        measure = partial(self._measure, net, reading)
        if len(chunk.clients) > 1:
            batches = self.examples.take(chunk.rows)
            try:
                losses, values = vmap(measure)(batches)
            except Exception:  # piece by piece, the error gets its client, or is excused
                net.realias()
            else:
                flat = (each.flatten(0, 1) for each in (values, batches.targets))
                return [self._entries(*chunk, as_numbers(losses), *flat)]
        scored = []
        for client, rows, batch in self._pieces(chunk):
            with (
                blaming(self.first_client + client, "evaluating"),
                self._seeded(client, rows, self.habits.random_at_rest, net.vector.device),
                excusing_divergence(net, batch),
            ):
                loss, values = measure(batch)
            scored.append(self._entries(client, rows, as_numbers(loss), values, batch.targets))
        return scored

    def _measure(self, net: Flat, reading: Reading, batch: Batch) -> tuple[Tensor, Tensor]:
        outputs = net.module(*batch.args, **batch.kwargs)
        return self.task.criterion(outputs, batch.targets).reshape(()), reading(
            outputs, batch.targets
        )

    def _entries(
        self, clients: Any, rows: Ints, losses: Floats, values: Tensor, targets: Tensor
    ) -> Scored:
        """Return an entry for each label.

        `clients` and `losses` have a number for each piece of `rows`.
        """
        layout, numbers = self.task.layout, as_numbers(values)
        a_piece = len(numbers) // np.size(clients)
        entries = Scored(
            np.repeat(clients, a_piece),
            np.repeat(rows, len(numbers) // rows.size),
            np.repeat(losses, a_piece),
            numbers,
        )
        if not layout:
            return entries
        labelled = (layout.labels(targets) != IGNORED).cpu().numpy()
        return Scored(*(field[labelled] for field in entries))


def reading_of(task: Task, classes: bool, outputs: bool) -> Reading:
    """Return the least that will do: all the outputs, each label's likeliest class, or nothing."""
    layout = task.layout

    def read(found: Any, targets: Tensor) -> Tensor:
        if not layout:
            return (
                candidates(found)[0].reshape(len(targets), -1)
                if outputs
                else torch.zeros(len(targets))
            )
        if outputs:
            return layout.logits(found)
        if not classes:
            return layout.labels(targets)
        return layout.scores(found).argmax(1) if layout.axis else layout.logits(found)[:, 0] > 0

    return read
