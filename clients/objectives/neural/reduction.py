"""How to get a loss on more rows than go through the model at once.

Class weights, Cox's loss and sums are no means over rows, so their pieces cannot be averaged.
"""

from collections.abc import Sequence
from enum import Enum, auto
from operator import itemgetter
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from clients.objectives.neural.examples import Examples
from clients.objectives.neural.flat import Flat
from clients.objectives.neural.items import Batch, Ragged
from clients.objectives.neural.task import Task
from clients.support.arrays import Ints
from clients.support.memory import require_memory

_VALUES_HELD = 2**27
"""The most numbers held at once for a loss that a trial shows to be a mean."""


class Reduction(Enum):
    """How a client's loss is worked out.

    Attributes:
        AVERAGED: As the mean of its pieces' losses, by their labels.
        JOINED: In one call of the loss, on the outputs of all the pieces.
        WHOLE: With all its rows in one batch.
    """

    AVERAGED = auto()
    JOINED = auto()
    WHOLE = auto()


class Forward(NamedTuple):
    """A forward pass: a batch's outputs and targets."""

    outputs: Any
    targets: Tensor

    @classmethod
    def of(cls, net: Flat, batch: Batch) -> "Forward":
        return cls(batch.outputs(net.module), batch.targets)

    @property
    def has_rows(self) -> bool:
        """Whether it holds nothing but tensors with a row for each item."""
        leaves = (leaf for leaf in tree_leaves(self) if leaf is not None)
        return all(torch.is_tensor(t) and t.shape[:1] == self.targets.shape[:1] for t in leaves)


class Splitting(NamedTuple):
    """What comes of putting a batch through the model in pieces.

    Attributes:
        averages: Whether the batch's loss is the mean of the pieces' losses.
        joins: Whether the pieces' outputs can be put end to end.
        mixes: Whether a row's outputs depend on the rows beside it, as under batch statistics.
        outputs_a_row: The numbers that a row's outputs and targets hold.
    """

    averages: bool
    joins: bool = False
    mixes: bool = False
    outputs_a_row: int = 1

    def reduction(self, task: Task, rows: int, values_a_row: int) -> Reduction:
        """Return the reduction for clients of up to so many rows."""
        if task.is_mean and not self.mixes:
            return Reduction.AVERAGED
        if self.mixes and rows * values_a_row <= _VALUES_HELD:
            return Reduction.WHOLE
        if (held := rows * (self.outputs_a_row if self.joins else values_a_row)) > _VALUES_HELD:
            if self.averages:
                return Reduction.AVERAGED
            what = f"is no mean over rows, so it needs a client's {rows:,} rows at once. That"
            require_memory(8 * held, what, "objective.loss")
        return Reduction.JOINED if self.joins else Reduction.WHOLE


def joined(passes: Sequence[Forward]) -> Forward | None:
    """Return the passes as one, if their tensors differ only in their numbers of rows."""
    shapes = {tuple(getattr(t, "shape", ())[1:] for t in tree_leaves(own)) for own in passes}
    if len(shapes) > 1 or not all(own.has_rows for own in passes):
        return None
    return tree_map(lambda *parts: None if parts[0] is None else torch.cat(parts), *passes)


@torch.no_grad()
def try_splitting(net: Flat, task: Task, examples: Examples, rows: Ints) -> Splitting:
    """Return how the model behaves on these rows in pieces. There must be at least 4."""
    net.load(net.perturbed(0.05), None, training=False)  # a head of zeros gives all rows one loss
    cuts = slice(max(len(rows) // 3, 2)), slice(max(len(rows) // 3, 2), None)
    try:
        parts = [Forward.of(net, batch) for cut in cuts for batch in examples.in_batches(rows[cut])]
    except Exception:  # the model takes batches of some sizes only
        return Splitting(averages=task.is_mean)
    together = joined(parts)
    size = sum(t.numel() for t in tree_leaves(parts) if torch.is_tensor(t)) // len(rows)
    try:
        whole, again = (Forward.of(net, examples.at_once(rows)) for _ in range(2))
    except Ragged:  # each item is a batch of its own
        joins = bool(together and _loss(task, [together]).isfinite())
        return Splitting(task.is_mean or not joins, joins, outputs_a_row=size)

    rounding = max(1e-4, *(4 * torch.finfo(p.dtype).eps for p in net.parameters))
    loss, by_parts = _loss(task, [whole]), _loss(task, parts)
    random = not _close(_loss(task, [again]), loss, 0)
    if not whole.has_rows:
        averages = _close(by_parts, loss, 0.25 if random else rounding)
        return Splitting(task.is_mean or averages, mixes=not (averages or random))
    halves = [tree_map_only(Tensor, itemgetter(cut), whole) for cut in cuts]
    averages = task.is_mean or _close(_loss(task, halves), loss, rounding)
    if not (together and joined([together, whole])):  # each batch is padded to its own length
        return Splitting(averages, mixes=not (random or _close(by_parts, loss, rounding)))
    pairs = zip(tree_leaves(together), tree_leaves(whole), strict=True)
    mixes = not (random or all(_close(a, b, rounding) for a, b in pairs if a is not None))
    return Splitting(averages, True, mixes, size)


def _loss(task: Task, passes: Sequence[Forward]) -> Tensor:
    """Return the mean of the passes' losses by their labels, or NaN if the loss refuses one."""
    counted = [(task.count_labels(own.targets), own) for own in passes]
    try:
        losses = [count * task.criterion(*own).item() for count, own in counted if count]
        return torch.tensor(sum(losses) / sum(count for count, _ in counted), dtype=torch.float64)
    except Exception:
        return torch.tensor(torch.nan)


def _close(first: Tensor, second: Tensor, tolerance: float) -> bool:
    first, second = (each.double().nan_to_num(0, 0, 0) for each in (first, second))
    return bool((first - second).norm() <= tolerance * second.norm())
