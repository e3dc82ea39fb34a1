"""A user's `function(targets, outputs)` as a measure."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from clients.support import plugins
from clients.support.arrays import Floats
from clients.support.errors import DataError
from fedbatch.metrics.measure import Measure
from fedbatch.metrics.rows import as_arguments, lane_by_lane


def users_measure(reference: str, classes: int) -> Measure:
    function = plugins.load(reference)
    return Measure(
        name_of(reference),
        lane_by_lane(partial(_one_number, function, reference)),
        needs="outputs",
        higher_is_better=bool(prefers_higher(reference, classes)),
        can_be_negative=True,
        undefined_when="the function returns NaN",
    )


def name_of(reference: str) -> str:
    return reference.rpartition(":")[2]


def prefers_higher(reference: str, classes: int) -> bool | None:
    """Return its `higher_is_better`, or else whether it rates good outputs higher, if that shows."""
    function = plugins.load(reference)
    if (declared := getattr(function, "higher_is_better", None)) is not None:
        return bool(declared)
    return _rates_good_higher(function, classes)


@lru_cache(maxsize=64)
def _rates_good_higher(function: Callable[..., Any], classes: int) -> bool | None:
    targets = np.arange(4.0 * (classes or 2)) % (classes or 8) + (not classes)
    good, bad = (
        5 * np.eye(classes)[each.astype(int)] if classes else each[:, None]
        for each in (targets, np.roll(targets, 1))
    )
    try:
        high, low = (
            _one_number(function, "", *as_arguments(targets, outputs, classes))
            for outputs in (good, bad)
        )
    except Exception:  # it may hold for the real rows alone
        return None
    return high > low if abs(high - low) > 0 else None


def _one_number(
    function: Callable[..., Any], reference: str, targets: Any, outputs: Floats
) -> float:
    value = np.asarray(function(targets, outputs))
    if value.size != 1 or value.dtype.kind not in "biuf":
        raise DataError(f"the metric {plugins.shown(reference)} must return one number")
    return float(value.item())
