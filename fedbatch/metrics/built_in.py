"""The measures that a scenario can name by a word."""

import math
from functools import partial
from typing import Any

import numpy as np

from clients.protocol.replies import Tally
from clients.support.arrays import Floats
from fedbatch.metrics.measure import Measure
from fedbatch.metrics.rows import lane_by_lane


def _loss(tally: Tally, classes: int) -> Floats:
    return tally.sums["loss"] / tally.sums["rows"]


def _perplexity(tally: Tally, classes: int) -> Floats:
    return np.exp(_loss(tally, classes))


def _error(tally: Tally, classes: int) -> Floats:
    return tally.sums["errors"] / tally.sums["labels"]


def _accuracy(tally: Tally, classes: int) -> Floats:
    return (tally.sums["labels"] - tally.sums["errors"]) / tally.sums["labels"]


def _worst_client_accuracy(tally: Tally, classes: int) -> Floats:
    return 1 - tally.largest["error"]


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


def _by_name(*measures: Measure) -> dict[str, Measure]:
    return {measure.name: measure for measure in measures}


_share = partial(Measure, needs_classes=True, higher_is_better=True, is_share=True)

OF_TRAINING = _by_name(
    Measure("loss", can_be_negative=True),
    Measure("suboptimality"),
    Measure("gradient_norm2"),
    Measure("mean_gradient_norm2"),
    Measure("excess_risk"),
    Measure("generalization_gap", can_be_negative=True),
    Measure("stability_l1"),
    Measure("stability_l2"),
)
ALWAYS_HELD_OUT = _by_name(
    Measure("loss", _loss, can_be_negative=True),
    _share("error", _error, higher_is_better=False),
    _share("accuracy", _accuracy),
)
"""The measures that all held-out rows get, where they apply."""
HELD_OUT = ALWAYS_HELD_OUT | _by_name(
    _share("auc", lane_by_lane(_auc), "outputs", undefined_when="they hold a single class"),
    _share("f1", _f1, "counts"),
    _share("balanced_accuracy", _balanced_accuracy, "counts"),
    Measure("perplexity", _perplexity, needs_classes=True),
    _share("worst_client_accuracy", _worst_client_accuracy, "counts"),
)
