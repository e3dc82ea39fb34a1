"""Where a torch client's batches come from: tensors in memory, or the user's own Datasets."""

from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.data import Subset, TensorDataset

from clients.objectives.neural.items import Batch, Collator, Ragged
from clients.support.arrays import Ints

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

    def take(self, rows: Ints) -> Batch:
        whole = self.whole
        chosen = torch.from_numpy(rows.reshape(-1)).to(whole.targets.device)

        def pick(tensor: Tensor) -> Tensor:
            return tensor.index_select(0, chosen).view(rows.shape + tensor.shape[1:])

        if whole.kwargs or not all(isinstance(arg, Tensor) for arg in whole.args):
            return whole.map(pick)
        return Batch(tuple(map(pick, whole.args)), {}, pick(whole.targets))  # the same, but quicker


class Datasets(Examples):
    """A user's Datasets. Items are asked for each time, since a Dataset may load or change them."""

    def __init__(
        self, datasets: list[Any], collators: list[Collator], batch_size: int | None
    ) -> None:
        """Each client has a Dataset and a collator."""
        sizes = np.array([len(dataset) for dataset in datasets])
        super().__init__(np.cumsum(sizes) - sizes, sizes)
        self.datasets, self.collators, self.batch_size = datasets, collators, batch_size

    def _items(self, rows: Ints) -> tuple[Collator, list[Any]]:
        client = int(self.starts.searchsorted(rows[0], "right")) - 1
        places = (rows - self.starts[client]).tolist()
        return self.collators[client], [self.datasets[client][place] for place in places]

    def take(self, rows: Ints) -> Batch:
        collator, items = self._items(rows)
        return collator(items)

    def in_batches(self, rows: Ints) -> list[Batch]:
        """Return rows of one client for evaluation, in one batch if they make one.

        Items that differ in shape, or that a user's function pads, go as they do in training.
        """
        (collator, items), size = self._items(rows), self.batch_size or len(rows)
        if not collator.collate:
            with suppress(Ragged):
                return [collator(items)]
        return [collator(items[start : start + size]) for start in range(0, len(items), size)]

    @property
    def _has_own_collate(self) -> bool:
        return any(collator.collate for collator in self.collators)

    def at_once(self, rows: Ints) -> Batch:
        if self.batch_size == 1 and self._has_own_collate:
            raise Ragged("it may be written for single items", "objective.collate")
        return self.take(rows)

    def in_memory(self) -> Examples:
        """Return the same rows as tensors, if they are no more than that."""
        held = [client for client, size in enumerate(self.sizes) if size]
        if self._has_own_collate or not held or not all(map(_is_plain_data, self.datasets)):
            return self
        leaves = tree_leaves(self.take(self.starts[held[:1]]))
        if not all(map(torch.is_tensor, leaves)):
            return self
        if self.sizes.sum() * sum(leaf.nbytes for leaf in leaves) > _MOST_BYTES_COPIED:
            return self
        with suppress(Ragged, RuntimeError, ValueError):  # the clients' items differ in form
            each = [self.take(self.starts[i] + np.arange(self.sizes[i])) for i in held]
            whole = tree_map(lambda *parts: torch.cat(parts), *each)
            return Tensors(self.starts, self.sizes, whole)
        return self


def _is_plain_data(dataset: Any) -> bool:
    if type(dataset) is Subset:
        return _is_plain_data(dataset.dataset)
    return type(dataset) in (TensorDataset, Tensor, np.ndarray, list, tuple)
