"""The AUC from counts of rows by label and score, which sites can sum."""

from typing import Any

import numpy as np

from clients.support.arrays import Floats, Ints

BINS = 1024
_FINEST, _LARGEST = 0.01, 40.0
"""Bins of logits are even up to about the first size, and from there to the second each is 1.8% wider."""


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


def histograms(truths: Any, scores: Floats, folds: Ints, count: int) -> Floats:
    """Return the number of rows of each fold, column, truth and bin. Other truths than 0 and 1 are unknown."""
    places = np.arcsinh(np.nan_to_num(scores).clip(-_LARGEST, _LARGEST) / _FINEST)
    bins = (BINS / 2 * (1 + places / np.arcsinh(_LARGEST / _FINEST))).astype(int).clip(0, BINS - 1)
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


@np.errstate(all="ignore")
def _logits(chances: Floats) -> Floats:
    return np.log(chances) - np.log1p(-chances)
