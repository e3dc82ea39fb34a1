"""Measures that average over the classes."""

import math
from typing import Any

import numpy as np

from clients.data.histograms import binned_auc
from clients.protocol.replies import Tally
from clients.support.arrays import Floats
from fedbatch.metrics.measure import share
from fedbatch.metrics.rows import lane_by_lane


def _mean_over_classes(shares: Floats) -> Floats:
    """Return each lane's mean over the classes that occur, and then over a row's several labels."""
    means = np.nansum(shares, axis=-1) / (~np.isnan(shares)).sum(axis=-1)
    return means if means.ndim == 1 else _mean_over_classes(means)


def _balanced_accuracy(tally: Tally, classes: int) -> Floats:
    return _mean_over_classes(tally.sums["right"] / tally.sums["actual"])


def _f1(tally: Tally, classes: int) -> Floats:
    """Return the F1 of the positive class, or with more than two labels, the mean of each one's."""
    scores = 2 * tally.sums["right"] / (tally.sums["predicted"] + tally.sums["actual"])
    if scores.ndim == 3:  # a row has several labels
        return _mean_over_classes(scores[..., 1])
    if classes > 2 or tally.sums["actual"][:, 2:].any():
        return _mean_over_classes(scores)
    return np.nan_to_num(scores[:, 1])


def _auc(labels: Any, chances: Floats) -> float:
    """Return the AUC. With more than two classes, it is the mean of each one's against the rest."""
    if labels.ndim == 2:  # a row has several, and some may be unknown
        known = np.isin(labels, (0, 1))
        each = [
            _auc(y[own], p[own]) for y, p, own in zip(labels.T, chances.T, known.T, strict=True)
        ]
        return float(_mean_over_classes(np.array([each]))[0])
    present, shares = np.unique(labels), []
    if len(present) < 2:
        return math.nan
    for label in [1] if chances.ndim == 1 else present:
        scores = chances if chances.ndim == 1 else chances[:, label]
        own, others = scores[labels == label], np.sort(scores[labels != label])
        below = others.searchsorted(own, "left") + others.searchsorted(own, "right")
        shares.append(below.mean() / (2 * len(others)))  # a tie counts half
    return float(np.mean(shares))


def _auc_of_lanes(tally: Tally, classes: int) -> Floats:
    """Return the exact AUC, or from sites that keep their rows, that of their summed histograms."""
    if tally.by_row:
        return lane_by_lane(_auc)(tally, classes)
    return tally.sums["auc"] if "auc" in tally.sums else binned_auc(tally.sums["histograms"])[0]


AUC = share("auc", _auc_of_lanes, "outputs", undefined_when="they hold a single class")
F1 = share("f1", _f1, "counts")
BALANCED_ACCURACY = share("balanced_accuracy", _balanced_accuracy, "counts")
