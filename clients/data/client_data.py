"""Clients that hold rows of data: drawing from them, describing them, and testing on them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from clients import streams
from clients.arrays import Floats, Ints
from clients.data.splits import Shards
from clients.replies import Description, Evaluation
from clients.requests import Evaluate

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

    def describe(self, curvature: Floats, start: Floats) -> Description:
        shards, listed = self.training, self.labelled and 0 < self.classes <= _CLASSES_DESCRIBED
        return Description(
            shards.sizes.astype(np.float64),
            curvature,
            start,
            self.test.sizes.astype(np.float64) if self.test else None,
            None if self.unseen is None else self.unseen.astype(np.float64),
            shards.sums(shards.targets[:, None] == np.arange(self.classes)) if listed else None,
        )

    def tested(self, evaluation: Evaluation, request: Evaluate, score: Scorer) -> Evaluation:
        """Return the evaluation with that of the test rows added."""
        for lane in range(len(request.x)) if self.test else ():
            assert self.test
            for name, values in zip(("test_loss", "test_error"), score(lane), strict=True):
                if values is None:
                    continue
                wrong = self.unseen if self.unseen is not None and name == "test_error" else 0
                sums = evaluation.tested.setdefault(name, np.zeros(len(request.x)))
                sums[lane] = values.sum() + np.sum(wrong)
                if request.by_client and lane == 0:
                    evaluation.by_client[name] = (self.test.sums(values) + wrong) / (
                        self.test.sizes + wrong
                    )
        return evaluation


def drawn_places(
    stream: str, trials: Ints | int, client: int, indices: Ints | int, batch: int, size: int
) -> Ints:
    """Where each of a sample's `batch` rows lies among a client's `size`, on a new last axis."""
    trial, index = (np.asarray(part)[..., None] for part in (trials, indices))
    drawn = streams.fractions(
        streams.stream_key(stream, "rows"), trial, client, index, np.arange(batch)
    )
    return (drawn * size).astype(np.int64)
