"""The AUC from counts of rows by label and score, which sites can sum."""

from typing import Any

import numpy as np

from clients.support.arrays import Floats, Ints

BINS = 1024
FIRST_EDGES = 0.01 * np.sinh(np.linspace(-1, 1, BINS + 1) * np.arcsinh(40 / 0.01))
"""The edges of the bins before any scores are known: logits 0.0002 apart near 0, and 0.7 apart at ±40."""


def scored_columns(
    targets: Floats, outputs: Floats, classes: int, labels: int, threshold: float | None
) -> tuple[Any, Floats]:
    """Return each row's truth and logit in each column, which is one of so many `labels` against the rest.

    Two `classes` have one column. With a `threshold` a row has several labels, and each is a column.
    """
    if threshold is not None:
        return targets, _logits(outputs) if threshold else outputs
    logits = np.hstack([0 * outputs, outputs]) if outputs.shape[1] == 1 else outputs
    columns = [1] if classes == 2 else list(range(labels))
    odds = np.pad(np.exp(logits - logits.max(axis=1, keepdims=True)), ((0, 0), (0, labels)))
    return targets[:, None] == columns, _logits(odds[:, columns] / odds.sum(axis=1, keepdims=True))


def histograms(truths: Any, scores: Floats, edges: Floats, folds: Ints, count: int) -> Floats:
    """Return the number of rows of each fold, column, truth and bin. Other truths than 0 and 1 are unknown."""
    columns = zip(np.broadcast_to(edges, (truths.shape[1], BINS + 1)), scores.T, strict=True)
    bins = np.stack([own[1:-1].searchsorted(values, "right") for own, values in columns], axis=1)
    width = truths.shape[1]
    cells = ((folds[:, None] * width + np.arange(width)) * 2 + (truths == 1)) * BINS + bins
    counts = np.bincount(cells[np.isin(truths, (0, 1))], minlength=count * width * 2 * BINS)
    return counts.reshape(count, width, 2, BINS).astype(float)


@np.errstate(all="ignore")
def binned_auc(counts: Floats) -> tuple[Floats, Floats]:
    """Return the mean AUC of the columns that have both truths, and the most that it can be off by.

    Only pairs of rows that share a bin are in doubt, and they count half.
    """
    others, own = counts[..., 0, :], counts[..., 1, :]
    pairs = own.sum(axis=-1) * others.sum(axis=-1)
    below, tied = ((own * each).sum(axis=-1) / pairs for each in (others.cumsum(axis=-1), others))
    auc, doubt = (
        np.nansum(v, axis=-1) / (pairs > 0).sum(axis=-1) for v in (below - tied / 2, tied / 2)
    )
    return auc, doubt


def finer_edges(counts: Floats, edges: Floats) -> Floats:
    """Return edges under which the bins are about equally full, with both truths counting alike."""
    shares = (counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1)).sum(axis=-2)
    below = np.insert(shares.cumsum(axis=-1), 0, 0, axis=-1)
    finer = np.broadcast_to(edges, below.shape).copy()
    for column in zip(*np.nonzero(below[..., -1]), strict=True):
        even = np.linspace(0, below[column][-1], BINS + 1)
        finer[column][1:-1] = np.interp(even[1:-1], below[column], finer[column])
    return finer


@np.errstate(all="ignore")
def _logits(chances: Floats) -> Floats:
    return np.log(chances) - np.log1p(-chances)
