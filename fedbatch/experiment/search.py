"""A strategy's search, from its keys and the problem: the ranges, and the runs that it may spend."""

import math
from typing import Any

import numpy as np

from clients.protocol.replies import Description
from clients.support.keys import Key, Tuned, UsualRange
from fedbatch.experiment.search_space import Axis, Search
from fedbatch.scenario.methods import Method, TunedStep
from fedbatch.scenario.schema import Scenario
from strategies.algorithm import Algorithm

_STEP_OCTAVES, _LIKELY_OCTAVES = (-18, 9), (-10, 2)
"""The step's range and its likely part, in powers of two from the step that suits the method."""
_OCTAVES_BEYOND = 20
_RUNS_A_TRIAL, _FEWEST_RUNS, _EXPENSIVE_RUNS_A_TRIAL = 60, 480, 44


def search_of(
    method: Method, scenario: Scenario, described: Description, turn: Axis | None
) -> Search | None:
    """Return the strategy's search, if it has a key to tune. `turn` is the axis of its H or deadline."""
    assembly = method.assembly
    algorithm = assembly.algorithm
    curvature = float(np.mean(described.curvature))
    curvature = 2.0 ** round(math.log2(curvature)) if 1e-200 < curvature < 1e200 else 1.0
    axes = [_step_axis(method, algorithm, curvature)] if method.tunes_step else []
    axes += [
        _axis(name, algorithm.scenario_keys[name], assembly.defaults[name], found, curvature)
        for name, found in method.searched(scenario.tune).items()
        if name != method.tuned_turn_key
    ]
    axes += [turn] if turn else []
    if len(method.schedules) > 1:
        grid = tuple(schedule.model_dump() for schedule in method.schedules)
        first: Any = {"default": grid[0], "plain": grid[0]}
        axes.append(
            Axis(name="schedule", grid=grid, by_lane=False, open_ends=(False, False), **first)
        )
    if not axes:
        return None
    return Search(
        axes=axes,
        trials=scenario.tuning_trials,
        budget=tuning_budget(scenario),
        fewest_trials=scenario.tune.fewest_trials,
        instances=scenario.instances,
        is_expensive=scenario.objective.traits.is_expensive,
    )


def tuning_budget(scenario: Scenario) -> int:
    """Return the most runs that each strategy may spend. A search of one key needs fewer."""
    if scenario.tune.budget:
        return scenario.tune.budget
    if scenario.objective.traits.is_expensive:
        return _EXPENSIVE_RUNS_A_TRIAL * scenario.tuning_trials
    return max(_RUNS_A_TRIAL * scenario.tuning_trials, _FEWEST_RUNS)


def _step_axis(method: Method, algorithm: Algorithm, curvature: float) -> Axis:
    if isinstance(step := method.step, TunedStep):
        low, high = step.range or (0.0, 0.0)
        return Axis(name="step", low=low, high=high, grid=tuple(sorted(set(step.grid or ()))))
    unit = round(math.log2(algorithm.likely_step(curvature)))
    low, high, *likely = (2.0 ** (unit + each) for each in (*_STEP_OCTAVES, *_LIKELY_OCTAVES))
    return Axis(name="step", low=low, high=high, likely=tuple(likely), beyond=_OCTAVES_BEYOND)


def _axis(name: str, key: Key, default: Any, tuned: Tuned[Any], curvature: float) -> Axis:
    is_usual, bounds, grid = isinstance(tuned, UsualRange), key.bounds, tuned.grid or ()
    unit = {"curvature": curvature, "step": 1 / curvature}.get(key.rules.unit, 1) if is_usual else 1
    low, high = (end * unit for end in tuned.range or (0.0, 0.0))
    ends = (grid[0], grid[-1]) if grid else (low, high)
    axis = Axis(
        name=name,
        low=low,
        high=high,
        grid=grid,
        scale="momentum" if bounds.get("lt") == 1 and low >= 0 else "log" if low > 0 else "linear",
        whole=key.number_type is int,
        by_lane=key.rules.by_lane and key.number_type is float,
        scales_step=key.rules.scales_step and not grid,
        open_ends=tuple(
            bool(key.number_type) and end != bounds.get(b)
            for end, b in zip(ends, ("ge", "le"), strict=True)
        ),
    )

    def nearest(value: Any) -> Any:
        """Return the value if the search may take it, and else the nearest that it may."""
        if not (key.number_type and isinstance(value, int | float)):
            return value if value in axis.grid else axis.value(sum(axis.ends) / 2)
        if is_usual and math.isfinite(value):
            return key.number_type(value)
        value = min(max(value, ends[0]), ends[1])
        return min(axis.grid, key=lambda item: abs(item - value), default=key.number_type(value))

    plain = default if key.rules.off is None else key.rules.off
    return axis.model_copy(update={"default": nearest(default), "plain": nearest(plain)})
