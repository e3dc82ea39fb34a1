"""How a run reports its progress."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Reading:
    """A strategy's first trial at one round."""

    cell: int
    """The strategy's row in the results."""
    round: int
    K: int
    metrics: Mapping[str, float]
    """The metrics by name. There are none while tuning, or between the rounds of the curves."""
    label: str = ""
    point: Mapping[str, Any] = field(default_factory=dict)
    """The sweep's values."""


@dataclass(frozen=True)
class Status:
    stage: str
    done: float = 0.0
    """The finished share of the stage, from 0 to 1."""
    detail: str = ""
    readings: Sequence[Reading] = ()
    """The readings since the last status."""


Watcher = Callable[[Status], None]


def unwatched(status: Status) -> None:
    """Ignore the status, as a quiet run does."""
