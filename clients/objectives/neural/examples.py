"""Where a torch client's batches come from: our rows, or the user's own Datasets."""

from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import default_collate

from clients.arrays import Ints
from clients.data.splits import Shards
from clients.errors import DataError

_CHUNK = 2048


class Examples(Protocol):
    sizes: Ints

    def batch(self, client: int, places: Ints) -> tuple[Any, Tensor]: ...


class Tensors:
    def __init__(self, shards: Shards, shape: list[int], classifying: bool, like: Tensor) -> None:
        self.sizes, self.starts = shards.sizes, shards.starts
        self.features = torch.as_tensor(shards.features).to(like).view(len(shards.targets), *shape)
        self.targets = torch.tensor(shards.targets).to(
            like.device, torch.long if classifying else like.dtype
        )

    def batch(self, client: int, places: Ints) -> tuple[Any, Tensor]:
        rows = torch.from_numpy(self.starts[client] + places).to(self.features.device)
        return self.features.index_select(0, rows), self.targets.index_select(0, rows)


class Datasets:
    """Each gives pairs of an input and a target, by index."""

    def __init__(self, datasets: list[Any], like: Tensor) -> None:
        self.datasets, self.device = datasets, like.device
        self.sizes = np.array([len(dataset) for dataset in datasets])

    def batch(self, client: int, places: Ints) -> tuple[Any, Tensor]:
        batch = default_collate([self.datasets[client][place] for place in places.tolist()])
        if not (isinstance(batch, list) and len(batch) == 2):
            raise DataError(
                "a Dataset's items must be pairs of an input and a target", "objective.datasets"
            )
        inputs, targets = batch
        return inputs.to(self.device) if isinstance(inputs, Tensor) else inputs, targets.to(
            self.device
        )


def in_chunks(examples: Examples, client: int) -> Iterator[tuple[Any, Tensor]]:
    """All of a client's examples, in bounded memory."""
    size = examples.sizes[client]
    for start in range(0, size, _CHUNK):
        yield examples.batch(client, np.arange(start, min(start + _CHUNK, size)))
