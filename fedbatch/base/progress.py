"""How a run tells whoever is watching where it stands."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple


class Reading(NamedTuple):
    """Where a strategy's first trial stands."""

    cell: int
    """Is the strategy's place in the results."""
    round: int
    K: int
    metrics: Mapping[str, float]
    """Is empty while tuning, and between the rounds of the curves."""
    label: str = ""
    point: Mapping[str, Any] = {}
    """Has the sweep's values."""


class Status(NamedTuple):
    stage: str
    done: float = 0.0
    """Is the share of the stage that is done, from 0 to 1."""
    detail: str = ""
    readings: Sequence[Reading] = ()
    """Has those that are new since the last status."""


Watcher = Callable[[Status], None]


def unwatched(status: Status) -> None:
    """Ignore the status, as a quiet run does."""
