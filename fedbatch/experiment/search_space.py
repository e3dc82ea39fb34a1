"""What is searched: the keys with their ranges, and the runs that may be spent."""

import math
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

Configuration = dict[str, Any]
"""A value for each tuned key."""

_LINEAR_WIDTH = 8
LEVELS = 16
"""The steps in the range of a key that cannot differ by lane, since each takes a job of its own."""


class Axis(BaseModel):
    """A tuned key, with its range or its grid.

    A search moves between places, which count octaves of the value, or else the items of the grid.
    """

    model_config = ConfigDict(frozen=True)

    name: str
    low: float = 0.0
    high: float = 0.0
    grid: tuple[Any, ...] = ()
    scale: Literal["log", "linear", "momentum"] = "log"
    """How values become places. `momentum` is logarithmic in 1 − value."""
    offset: float = 0.0
    """What is taken off a value before its logarithm."""
    levels: tuple[float, ...] = ()
    """The value that stands for each of the range's `LEVELS` + 1 places, where that is not the one there."""
    whole: bool = False
    by_lane: bool = True
    default: Any = None
    plain: Any = None
    """The value at which the key is switched off, or else its default. It may lie outside the range."""
    scales_step: bool = False
    """Whether an octave more of it moves the model as far as an octave more of the step."""
    likely: tuple[float, float] | None = None
    """The part of the range in which a small budget begins."""
    beyond: float = 0.0
    """The octaves by which a search may leave the range, if the best lies at its end."""
    open_ends: tuple[bool, bool] = (True, True)
    """Whether the key allows values beyond each end."""

    def _scaled(self, value: float) -> float:
        if self.scale == "linear":
            return _LINEAR_WIDTH * value / (self.high - self.low)
        return -math.log2(1 - value) if self.scale == "momentum" else math.log2(value - self.offset)

    def _unscaled(self, place: float) -> float:
        if self.scale == "linear":
            return place * (self.high - self.low) / _LINEAR_WIDTH
        return 1 - 2**-place if self.scale == "momentum" else self.offset + 2**place

    def _within_reach(self, value: float) -> float:
        return min(max(value, self.low / 2**self.beyond), self.high * 2**self.beyond)

    @property
    def ends(self) -> tuple[float, float]:
        """The places of the range's ends."""
        if self.grid:
            return 0.0, len(self.grid) - 1.0
        return self.place(self.low), self.place(self.high)

    def place(self, value: Any) -> float:
        if self.grid:
            return float(self.grid.index(value))
        return self._scaled(self._within_reach(value))

    def value(self, place: float) -> Any:
        """Return the nearest value that the key may take."""
        low, high = self.ends
        place = min(max(float(place), low - self.beyond), high + self.beyond)
        if self.grid:
            return self.grid[round(place)]
        if not self.by_lane:
            level = round(LEVELS * (place - low) / (high - low))
            if self.levels:
                return round(self.levels[level]) if self.whole else self.levels[level]
            place = low + (high - low) * level / LEVELS
        value = self._within_reach(self._unscaled(round(place, 9)))  # machines differ in the rest
        return round(value) if self.whole else value

    def is_edge(self, value: Any, tried: list[Any]) -> bool:
        """Return whether a better value may lie beyond this one, where none was tried."""
        if len(self.grid) in (1, 2) or not (self.grid or self._within_reach(value) == value):
            return False
        (low, high), place, places = self.ends, self.place(value), list(map(self.place, tried))
        near = (high - low) / 100
        at_ends = place <= min(low, *places) + near, place >= max(high, *places) - near
        return any(at and is_open for at, is_open in zip(at_ends, self.open_ends, strict=True))


class Search(BaseModel):
    """One strategy's search.

    Attributes:
        axes: The tuned keys, the step first.
        trials: The trials of the finalists, over all instances.
        budget: The most runs to spend.
        fewest_trials: The fewest trials of one instance in which the statistic can be seen.
        is_expensive: Whether runs cost so much that few candidates must do.
    """

    model_config = ConfigDict(frozen=True)

    axes: list[Axis]
    trials: int
    budget: int
    fewest_trials: int = 1
    instances: int = 1
    is_expensive: bool = False

    def instances_seen(self, trials: int) -> int:
        """Return the number of instances over which so many trials are spread."""
        return max(min(self.instances, trials // self.fewest_trials), 1)

    def whole(self, trials: int) -> int:
        """Return at most so many trials, with equally many for each instance that they see."""
        return max(trials - trials % self.instances_seen(trials), self.fewest_trials)
