"""What is searched for in tuning: the keys, their ranges, and the runs that may be spent."""

import math
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict

from clients.replies import Description
from fedbatch.scenario.methods import Method, StepGrid, StepRange
from fedbatch.scenario.schema import Scenario
from strategies.keys import Searched

STEP_OCTAVES = (-18, 9)
"""Bound the step in powers of two, counted from the one nearest 1/curvature."""
_LIKELY_OCTAVES = (-10, 2)
_LEVELS = 16
"""A key that cannot differ by lane has this many steps in its range, as each takes a job."""
_RUNS_A_TRIAL, _FEWEST_RUNS = 64, 512
_DEAR_RUNS_FOR_ONE_KEY, _DEAR_RUNS = 12, 48


class Axis(BaseModel):
    """A tuned key. A position from 0 to 1 runs through its range or its grid."""

    model_config = ConfigDict(frozen=True)

    name: str
    low: float = 0.0
    high: float = 0.0
    grid: tuple[Any, ...] = ()
    scale: str = "log"
    """Is `log`, `linear`, or `momentum`, which is logarithmic in 1 − value."""
    whole: bool = False
    by_lane: bool = True
    usual: float = 0.5
    """Is the position of the default."""
    likely: tuple[float, float] = (0.0, 1.0)
    """Has the positions between which a small budget begins."""
    open_ends: tuple[bool, bool] = (True, True)
    """Says whether the key could go beyond each end."""

    def _scaled(self, value: float) -> float:
        return (
            value
            if self.scale == "linear"
            else -math.log2(1 - value)
            if self.scale == "momentum"
            else math.log2(value)
        )

    @property
    def width(self) -> float:
        """Is the range's width in octaves, or 8 for a linear one."""
        return 8.0 if self.scale == "linear" else self._scaled(self.high) - self._scaled(self.low)

    def position(self, value: Any) -> float:
        if self.grid:
            return (self.grid.index(value) + 0.5) / len(self.grid)
        low, high, own = (
            self._scaled(v) for v in (self.low, self.high, min(max(value, self.low), self.high))
        )
        return (own - low) / (high - low)

    def value(self, position: float) -> Any:
        if self.grid:
            return self.grid[min(int(position * len(self.grid)), len(self.grid) - 1)]
        position = position if self.by_lane else round(position * _LEVELS) / _LEVELS
        low, high = self._scaled(self.low), self._scaled(self.high)
        scaled = round(low + float(position) * (high - low), 12)
        value = (
            scaled
            if self.scale == "linear"
            else 1 - 2**-scaled
            if self.scale == "momentum"
            else 2**scaled
        )
        value = min(max(float(value), self.low), self.high)
        return round(value) if self.whole else value

    def is_edge(self, value: Any) -> bool:
        """Return whether a better value may lie beyond this one."""
        if self.grid:
            ends = [len(self.grid) > 2 and value == self.grid[end] for end in (0, -1)]
        else:
            ends = [abs(self.position(value) - end) < 0.01 for end in (0, 1)]
        return any(end and is_open for end, is_open in zip(ends, self.open_ends, strict=True))


class Search(BaseModel):
    model_config = ConfigDict(frozen=True)

    axes: list[Axis]
    metric: str
    """Is the name under which the runs record it."""
    extra_metrics: tuple[str, ...] = ()
    statistic: float | str
    trials: int
    """Counts those of the best candidates, over all instances."""
    fewest_trials: int = 1
    instances: int = 1
    budget: int
    """Is the most full runs to spend."""


def axes_of(method: Method, scenario: Scenario, described: Description) -> list[Axis]:
    """Return a strategy's tuned keys, the step first."""
    curvature = float(np.mean(described.curvature))
    unit = 2.0 ** -round(math.log2(curvature)) if 1e-200 < curvature < 1e200 else 1.0
    axes = []
    if isinstance(step := method.step, StepGrid):
        axes.append(Axis(name="step", grid=tuple(sorted(set(step.grid)))))
    elif isinstance(step, StepRange):
        axes.append(Axis(name="step", low=step.range[0], high=step.range[1]))
    elif step == "tune":
        (low, high), width = STEP_OCTAVES, STEP_OCTAVES[1] - STEP_OCTAVES[0]
        likely = tuple((octave - low) / width for octave in _LIKELY_OCTAVES)
        axes.append(Axis(name="step", low=unit * 2.0**low, high=unit * 2.0**high, likely=likely))
    axes += [_axis(name, found, 1 / unit) for name, found in method.searched(scenario.tune).items()]
    if len(method.schedules) > 1:
        grid = tuple(schedule.model_dump() for schedule in method.schedules)
        axes.append(
            Axis(name="schedule", grid=grid, by_lane=False, usual=0, open_ends=(False, False))
        )
    return axes


def _axis(name: str, searched: Searched, curvature: float) -> Axis:
    key, factor = searched.key, curvature if searched.unit == "curvature" else 1
    bounds, low, high = key.rules.bounds, searched.low * factor, searched.high * factor
    ends = (searched.grid[0], searched.grid[-1]) if searched.grid else (low, high)
    axis = Axis(
        name=name,
        low=low,
        high=high,
        grid=searched.grid,
        scale="momentum" if bounds.get("lt") == 1 and low >= 0 else "log" if low > 0 else "linear",
        whole=key.number_type is int,
        by_lane=key.rules.by_lane and key.number_type is float,
        open_ends=tuple(
            bool(key.number_type) and end != bounds.get(b)
            for end, b in zip(ends, ("ge", "le"), strict=True)
        ),
    )
    has_default = (
        key.default in searched.grid if searched.grid else isinstance(key.default, int | float)
    )
    return axis.model_copy(update={"usual": axis.position(key.default)}) if has_default else axis


def default_budget(scenario: Scenario, keys: int) -> int:
    """Return the runs that a strategy may spend. A search of one key stops when it has found it."""
    trials = scenario.tuning_trials
    if scenario.objective.has_dear_lanes:
        return trials * (_DEAR_RUNS_FOR_ONE_KEY if keys == 1 else _DEAR_RUNS)
    return max(_RUNS_A_TRIAL * trials, _FEWEST_RUNS)
