"""Where a torch client's batches come from: tensors in memory, or the user's own Datasets."""

from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.data import Subset, TensorDataset

from clients.arrays import Ints
from clients.data.splits import Shards, in_turn
from clients.objectives.neural.items import Batch, Collator, Ragged

_MOST_BYTES_COPIED = 2**30


class Examples:
    """Client i has `sizes[i]` rows, numbered from `starts[i]` on."""

    def __init__(self, starts: Ints, sizes: Ints) -> None:
        self.starts, self.sizes = starts, sizes

    def take(self, rows: Ints) -> Batch:
        """Return rows of one client."""
        raise NotImplementedError

    def in_batches(self, rows: Ints) -> list[Batch]:
        """Return rows of one client for evaluation, in as few batches as they make."""
        return [self.take(rows)]

    def at_once(self, rows: Ints) -> Batch:
        """Return any number of one client's rows as one batch, or raise `Ragged`."""
        return self.take(rows)

    def spread(self, client: int, count: int) -> Ints:
        """Return so many rows from all over a client's, which may be sorted by class."""
        return self.starts[client] + np.arange(count) * self.sizes[client] // count


class Tensors(Examples):
    """The `rows` of `take` may have any shape, and belong to any clients."""

    def __init__(self, starts: Ints, sizes: Ints, whole: Batch) -> None:
        super().__init__(starts, sizes)
        self.whole = whole

    @classmethod
    def from_rows(cls, shards: Shards, features: Tensor, target_type: torch.dtype) -> "Tensors":
        targets = torch.tensor(shards.targets).to(features.device, target_type)
        return cls(shards.starts, shards.sizes, Batch((features,), {}, targets))

    def take(self, rows: Ints) -> Batch:
        whole = self.whole
        chosen = torch.from_numpy(rows.reshape(-1)).to(whole.targets.device)

        def pick(tensor: Tensor) -> Tensor:
            return tensor.index_select(0, chosen).view(rows.shape + tensor.shape[1:])

        if whole.kwargs or not all(isinstance(arg, Tensor) for arg in whole.args):
            return whole.map(pick)
        return Batch(tuple(map(pick, whole.args)), {}, pick(whole.targets))  # the same, but quicker


class Datasets(Examples):
    """Items are asked for each time, since a Dataset may load or change them."""

    def __init__(self, datasets: list[Any], collator: Collator, batch_size: int | None) -> None:
        counted = in_turn(None, np.zeros(0), [len(dataset) for dataset in datasets])
        super().__init__(counted.starts, counted.sizes)
        self.datasets, self.collator, self.batch_size = datasets, collator, batch_size

    def items(self, rows: Ints) -> list[Any]:
        client = int(self.starts.searchsorted(rows[0], "right")) - 1
        return [self.datasets[client][place] for place in (rows - self.starts[client]).tolist()]

    def take(self, rows: Ints) -> Batch:
        return self.collator(self.items(rows))

    def in_batches(self, rows: Ints) -> list[Batch]:
        """Return rows of one client for evaluation, in one batch if they make one.

        Items that differ in shape, or that a user's function pads, go as they do in training.
        """
        items, size = self.items(rows), self.batch_size or len(rows)
        if not self.collator.collate:
            with suppress(Ragged):
                return [self.collator(items)]
        return [self.collator(items[start : start + size]) for start in range(0, len(items), size)]

    def at_once(self, rows: Ints) -> Batch:
        if self.collator.collate and self.batch_size == 1:
            raise Ragged("it may be written for single items", "objective.collate")
        return self.take(rows)

    def in_memory(self) -> Examples:
        """Return the same rows as tensors, if they are no more than that."""
        held = [client for client, size in enumerate(self.sizes) if size]
        if self.collator.collate or not held or not all(map(_is_plain_data, self.datasets)):
            return self
        leaves = tree_leaves(self.take(self.starts[held[:1]]))
        if not all(map(torch.is_tensor, leaves)):
            return self
        if self.sizes.sum() * sum(leaf.nbytes for leaf in leaves) > _MOST_BYTES_COPIED:
            return self
        with suppress(Ragged, RuntimeError, ValueError):  # the clients' items differ in form
            each = [self.take(self.starts[i] + np.arange(self.sizes[i])) for i in held]
            return Tensors(
                self.starts, self.sizes, tree_map(lambda *parts: torch.cat(parts), *each)
            )
        return self


def _is_plain_data(dataset: Any) -> bool:
    if type(dataset) is Subset:
        return _is_plain_data(dataset.dataset)
    return type(dataset) in (TensorDataset, list, tuple)
