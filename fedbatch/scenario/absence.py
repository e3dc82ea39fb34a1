"""Clients that miss certain rounds. A run with a quorum writes these, so that it can be replayed."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Annotated, Self

from pydantic import Field, model_validator

from clients.support.key_types import ONE_OR_SEVERAL, Count
from clients.support.sections import KeyFault, Section


class Absence(Section):
    """Some clients, numbered from 0, that miss the rounds from `first` to `last`.

    A round also measures the model that it begins from, and round K + 1 is the final evaluation.
    `stage` is a stage of tuning, or 0 for the trials that are reported.
    """

    clients: Annotated[tuple[Annotated[int, Field(ge=0)], ...], Field(min_length=1), ONE_OR_SEVERAL]
    first: Count
    last: Count
    stage: Annotated[int, Field(ge=0)] = 0

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.last < self.first:
            raise KeyFault("last", f"is {self.last}, which is before first")
        return self


def absent_from(absences: Iterable[Absence], stage: int, round: int) -> tuple[int, ...]:
    """Return the clients that miss a round, which is numbered from 1."""
    now = (a for a in absences if a.stage == stage and a.first <= round <= a.last)
    return tuple(sorted({client for absence in now for client in absence.clients}))


def as_absences(by_round: Sequence[Sequence[int]], stage: int) -> list[Absence]:
    """Return the spells in a list of each round's absent clients."""
    found, first = [], 1
    for clients, rounds in groupby(map(tuple, by_round)):
        last = first + len(list(rounds)) - 1
        if clients:
            found.append(Absence(clients=clients, first=first, last=last, stage=stage))
        first = last + 1
    return found
