"""Measures that need only each client's sums of losses and errors."""

import numpy as np

from clients.protocol.replies import Tally
from clients.support.arrays import Floats
from fedbatch.metrics.measure import Measure, share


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


LOSS = Measure("loss", _loss, can_be_negative=True)
ERROR = share("error", _error, higher_is_better=False)
ACCURACY = share("accuracy", _accuracy)
PERPLEXITY = Measure("perplexity", _perplexity, needs_classes=True)
WORST_CLIENT_ACCURACY = share("worst_client_accuracy", _worst_client_accuracy, "counts")
