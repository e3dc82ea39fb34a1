"""Metrics of held-out rows, from the clients' tallies.

Each is recorded so that lower is better. For one that is better when higher, that is its shortfall.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from clients import plugins
from clients.arrays import Arrays, Floats
from clients.data.client_data import class_logits
from clients.errors import DataError
from clients.replies import Tally

SHORTFALL = "_shortfall"
"""Ends the name of 1 less a share, such as the AUC."""
NEGATED = "_negated"
"""Ends the name of the negative of a user's metric."""
FROM_COUNTS = ("f1", "balanced_accuracy", "worst_client_accuracy")


def needs_outputs(metric: str) -> bool:
    return metric not in (*FROM_COUNTS, "perplexity")


def recorded_name(role: str, metric: str, classes: int) -> str:
    """Return the name under which a scenario's metric of the `test` or `validation` rows is recorded."""
    if plugins.references(metric):
        return (
            f"{role}_{metric.rpartition(':')[2]}{NEGATED * bool(is_better_higher(metric, classes))}"
        )
    if metric == "accuracy":
        return f"{role}_error"
    return f"{role}_{metric}{SHORTFALL * (metric not in ('loss', 'perplexity'))}"


def roles_of(recorded: str) -> tuple[str, ...]:
    """Return the held-out rows that a recorded metric is measured on, if any."""
    return tuple(role for role in ("test", "validation") if recorded.startswith(role))


def basic_metrics(role: str, tally: Tally) -> Arrays:
    sums = tally.sums
    errors = {f"{role}_error": sums["errors"] / sums["attempts"]} if "errors" in sums else {}
    return {f"{role}_loss": sums["loss"] / sums["rows"]} | errors


def extra_metric(metric: str, tally: Tally, classes: int, finite: Any) -> Floats:
    """Return each lane's value as it is recorded, given which lanes have not diverged."""
    sums = tally.sums
    match metric:
        case "perplexity":
            return np.exp(sums["loss"] / sums["rows"])
        case "worst_client_accuracy":
            return tally.largest["error"]
        case "balanced_accuracy":
            return 1 - np.nanmean(sums["right"] / sums["actual"], axis=1)
        case "f1":  # of the second of two classes, or else the mean over the classes that occur
            scores = 2 * sums["right"] / (sums["predicted"] + sums["actual"])
            return 1 - (np.nan_to_num(scores[:, 1]) if classes == 2 else np.nanmean(scores, axis=1))
    measure: Callable[[Any, Floats], float] = _auc_shortfall
    sign = 1
    if metric != "auc":
        measure, sign = _users(metric), -1 if is_better_higher(metric, classes) else 1
    targets, outputs, values = (
        tally.by_row["targets"],
        tally.by_row["outputs"],
        np.full(len(finite), np.inf),
    )
    for lane in np.flatnonzero(finite):
        values[lane] = sign * measure(*_as_measured(targets, outputs[:, lane], classes))
    return values


def _as_measured(targets: Floats, outputs: Floats, classes: int) -> tuple[Any, Floats]:
    """Return them as scikit-learn's metrics take them: numbered classes and probabilities, or values."""
    if not classes:
        return targets.copy(), outputs[:, 0].copy() if outputs.shape[1] == 1 else outputs.copy()
    logits = class_logits(outputs)
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    chances = odds / odds.sum(axis=1, keepdims=True)
    return targets.astype(np.int64), chances[:, 1] if classes == 2 else chances


def _auc_shortfall(labels: Any, chances: Floats) -> float:
    """Return 1 less the AUC.

    With more than two classes, the AUC is the mean of each one's against the rest.
    """
    present, shares = np.unique(labels), []
    if len(present) < 2:
        raise DataError("the AUC needs two classes among the held-out rows, and they have one")
    for label in [1] if chances.ndim == 1 else present:
        scores = chances if chances.ndim == 1 else chances[:, label]
        own, others = scores[labels == label], np.sort(scores[labels != label])
        below = others.searchsorted(own, "left") + others.searchsorted(
            own, "right"
        )  # a tie counts half
        shares.append(below.mean() / (2 * len(others)))
    return float(1 - np.mean(shares))


def _users(reference: str) -> Callable[[Any, Floats], float]:
    function = plugins.load(reference)

    def measure(targets: Any, outputs: Floats) -> float:
        if (
            np.size(value := function(targets, outputs)) != 1
            or np.asarray(value).dtype.kind not in "biuf"
        ):
            raise DataError(f"the metric {plugins.shown(reference)} must return one number")
        return float(np.asarray(value).item())

    return measure


def is_better_higher(reference: str, classes: int) -> bool | None:
    """Return what a user's metric says in `higher_is_better`, or else how it rates good and bad outputs."""
    if (declared := getattr(plugins.load(reference), "higher_is_better", None)) is not None:
        return bool(declared)
    targets = np.arange(4.0 * (classes or 2)) % (classes or 8) + (not classes)
    good, bad = (
        5 * np.eye(classes)[each.astype(int)] if classes else each[:, None]
        for each in (targets, np.roll(targets, 1))
    )
    try:
        high, low = (
            _users(reference)(*_as_measured(targets, outputs, classes)) for outputs in (good, bad)
        )
    except Exception:  # it may hold for the real rows alone
        return None
    return high > low if abs(high - low) > 0 else None
