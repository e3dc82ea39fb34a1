"""Measures that need each held-out row's outputs, as scikit-learn's metrics take them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from clients.protocol.replies import Tally
from clients.support.arrays import Floats

RowFunction = Callable[[Any, Floats], float]


def as_arguments(targets: Floats, outputs: Floats, classes: int) -> tuple[Any, Floats]:
    """Return numbered classes and their probabilities, or else the targets and outputs as they are."""
    if not classes or targets.ndim == 2:
        return targets.copy(), outputs[:, 0].copy() if outputs.shape[1] == 1 else outputs.copy()
    # A single logit is that of the second of two classes.
    logits = np.hstack([np.zeros_like(outputs), outputs]) if outputs.shape[1] == 1 else outputs
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    chances = odds / odds.sum(axis=1, keepdims=True)
    labels = targets.astype(np.int64)
    if classes == 2:  # a label that training lacks is not the positive one
        return np.where(labels == 1, 1, 0), chances[:, 1]
    return labels, np.pad(chances, ((0, 0), (0, max(labels.max() + 1 - chances.shape[1], 0))))


def lane_by_lane(function: RowFunction) -> Callable[[Tally, int], Floats]:
    """Return the function as a measure's `compute`. It is not given a model that has diverged."""

    def compute(tally: Tally, classes: int) -> Floats:
        targets, outputs = tally.by_row["targets"], tally.by_row["outputs"]
        values = np.full(outputs.shape[1], np.nan)
        for lane in np.flatnonzero(np.isfinite(tally.sums["loss"])):
            values[lane] = function(*as_arguments(targets, outputs[:, lane], classes))
        return values

    return compute
