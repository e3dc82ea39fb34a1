"""The records of claims.json."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from fedbatch.base.numbers import strict
from fedbatch.results.summary import Keys, Number, Record


class ClaimFigure(Record):
    """The titles of its two axes, and its points by line."""

    x: str
    y: str
    lines: Annotated[dict[str, list[tuple[Any, Number]]], BeforeValidator(strict)]


class CheckedClaim(Record):
    """What a claim's experiment found. The claim's own words, such as its `title`, stand beside these."""

    name: str
    paper: str
    command: str
    verdict: Literal["held", "refuted", "inconclusive"]
    measured: str
    control_failed: bool
    control: str
    figure: ClaimFigure
    scenarios: list[Keys]


class Findings(Record):
    seed: int
    version: str
    passed: bool
    """Whether every claim held, and every control failed."""
    claims: list[CheckedClaim]
