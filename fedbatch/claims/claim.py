"""A theorem's claim, and what its experiment finds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from enum import StrEnum
from typing import Any, Self

from fedbatch.claims.runner import ClaimRunner


class Control(StrEnum):
    """What a claim's control is. Each must fail the test that the claim passes."""

    BROKEN = "An assumption is broken"
    IGNORED = "The prescription is ignored"
    FAULT = "A fault is planted"
    WEAKER = "The bound is cut down"
    OPPOSITE = "The setting is one where the opposite is expected"


@dataclass(frozen=True)
class Finding:
    held: bool | None
    """Whether the claim held, or None if the experiment is inconclusive."""
    measured: str
    control_failed: bool
    control: str
    x: str
    y: str
    lines: Mapping[str, Sequence[tuple[Any, Any]]]
    """The figure's points by line. `x` and `y` are the titles of its axes."""


@dataclass
class Claim:
    """A decorator of an experiment, whose name becomes the claim's."""

    title: str
    statement: str
    erratum: str = ""
    """A condition or a correction without which the published statement is not true."""
    caveat: str = ""
    _: KW_ONLY
    setup: str
    control_kind: Control

    def __call__(self, experiment: Callable[[ClaimRunner], Finding]) -> Self:
        self.experiment = experiment
        return self
