"""How a run tells whoever is watching where it stands."""

from collections.abc import Callable
from typing import NamedTuple


class Status(NamedTuple):
    stage: str
    done: float = 0.0
    """From 0 to 1."""
    detail: str = ""


Watcher = Callable[[Status], None]


def unwatched(status: Status) -> None:
    """The watcher of a quiet run."""
