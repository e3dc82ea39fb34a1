"""Clients that hold rows of data: drawing from them, describing them, and testing on them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from clients import streams
from clients.arrays import Floats, Ints
from clients.data.splits import Shards
from clients.requests import Evaluate, Reply

_CLASSES_DESCRIBED = 50

Scorer = Callable[[int], tuple[Floats, Floats | None]]
"""For a lane: the loss of each test row and, if classifying, whether it is wrong."""


@dataclass(frozen=True)
class ClientData:
    training: Shards
    test: Shards | None = None
    classes: int = 0
    """Targets are then the numbers of classes."""
    labelled: bool = True
    """False where the rows lie in a user's Datasets, and the shards only count them."""
    unseen: Ints | None = None
    """Counts each client's further test rows, whose label no training row has. They are all wrong."""

    def describe(self) -> Reply:
        shards = self.training
        described = {"rows": shards.sizes.astype(np.float64)}
        if self.test:
            described["each_test_rows"] = self.test.sizes.astype(np.float64)
        if self.unseen is not None:
            described["each_unseen"] = self.unseen.astype(np.float64)
        if self.labelled and 0 < self.classes <= _CLASSES_DESCRIBED:
            described["each_labels"] = shards.sums(
                shards.targets[:, None] == np.arange(self.classes)
            )
        return described

    def tested(self, request: Evaluate, score: Scorer) -> Reply:
        """See `Evaluate`."""
        if not self.test:
            return {}
        reply: dict[str, Floats] = {}
        for lane in range(len(request.x)):
            for name, values in zip(("test_loss", "test_error"), score(lane), strict=True):
                if values is None:
                    continue
                wrong = self.unseen if self.unseen is not None and name == "test_error" else 0
                sums = reply.setdefault(f"summed_{name}", np.zeros(len(request.x)))
                sums[lane] = values.sum() + np.sum(wrong)
                if request.by_client and lane == 0:
                    reply[f"each_{name}"] = (self.test.sums(values) + wrong) / (
                        self.test.sizes + wrong
                    )
        return reply


def drawn_places(
    stream: str, trials: Ints | int, client: int, indices: Ints | int, batch: int, size: int
) -> Ints:
    """Where each of a sample's `batch` rows lies among a client's `size`, on a new last axis."""
    trial, index = (np.asarray(part)[..., None] for part in (trials, indices))
    drawn = streams.fractions(
        streams.stream_key(stream, "rows"), trial, client, index, np.arange(batch)
    )
    return (drawn * size).astype(np.int64)
