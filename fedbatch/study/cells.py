"""The units of work. They are plain data, so they can be sent to a server and key a cache."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict

from clients.arrays import Floats
from clients.requests import Reply
from fedbatch.base.files import relocated
from fedbatch.scenario.methods import Tune
from fedbatch.scenario.problem import Problem
from strategies import FederatedStrategy, make_strategy
from strategies.schedules import Schedule


class RunSpec(BaseModel):
    """A strategy on a problem: all that decides a trial, but for its step and random stream."""

    model_config = ConfigDict(frozen=True)

    problem: Problem
    digests: dict[str, str]
    """Of the problem's files and the strategy's, by path."""
    weights: str
    x0: float | list[float] | None
    kind: str
    options: dict[str, Any]
    schedule: Schedule
    output: str
    participants: int
    H: int
    K: int

    def strategy(self) -> FederatedStrategy:
        return make_strategy(self.kind, self.H, self.options)


class Cell(BaseModel):
    """A strategy at one sweep point."""

    model_config = ConfigDict(frozen=True)

    spec: RunSpec
    step: float | Tune
    trials: int
    seed: int
    curve_points: int
    curve_trials: int
    every_gradient: bool
    twins: bool


def by_content(digests: dict[str, str]) -> dict[str, str]:
    """Return a name for each file that stays the same when its folder is moved."""
    return {path: f"{Path(path).name} {digest}" for path, digest in digests.items()}


def client_weights(description: Reply, weights: str) -> Floats:
    sizes = description["rows"] if weights == "size" else np.ones(len(description["rows"]))
    return sizes / sizes.sum()


def starting_models(spec: RunSpec, description: Reply, lanes: int) -> Floats:
    x = np.empty((lanes, len(description["start"])))
    x[:] = description["start"] if spec.x0 is None else spec.x0
    return x


@dataclass(frozen=True)
class Job:
    """Each of `steps` on each of `trials`. Lanes run through the trials fastest."""

    spec: RunSpec
    description: Reply
    stream: str
    steps: tuple[float, ...]
    trials: range
    curve_points: int = 0
    curve_trials: int = 0
    """Trials below this number are recorded along the way."""
    every_gradient: bool = False
    """Whether to evaluate every round, for `mean_gradient_norm2`."""
    twins: bool = False
    """Whether each lane has a twin, whose training set differs in one example."""

    @property
    def lanes(self) -> int:
        return len(self.steps) * len(self.trials)

    @property
    def M(self) -> int:
        return len(self.description["rows"])

    @property
    def dim(self) -> int:
        return len(self.description["start"])

    @property
    def lane_width(self) -> int:
        """About how many numbers the server holds for each lane."""
        strategy = self.spec.strategy()
        drawn = strategy.draws_clients or self.spec.participants < self.M
        return self.dim * (1 + self.M * strategy.remembers) + self.M * drawn

    @property
    def curve_lanes(self) -> int:
        return len(range(self.trials.start, min(self.trials.stop, self.curve_trials)))

    @property
    def curve_rounds(self) -> list[int]:
        return curve_rounds(self.spec.K, self.curve_points) if self.curve_lanes else []

    @property
    def identity(self) -> str:
        """Equal for jobs with equal outcomes."""
        asked = self.stream, self.steps, self.trials, self.curve_rounds, self.curve_lanes
        spec = relocated(self.spec.model_dump(mode="json"), by_content(self.spec.digests))
        return f"{spec} {asked} {self.every_gradient} {self.twins}"

    def split(self, lanes: int) -> list["Job"]:
        """Blocks of about that many lanes. More trials leave the full blocks as they were."""
        trials = min(lanes, len(self.trials))
        steps = lanes // trials
        return [
            replace(self, steps=self.steps[s : s + steps], trials=self.trials[t : t + trials])
            for s in range(0, len(self.steps), steps)
            for t in range(0, len(self.trials), trials)
        ]


def curve_rounds(K: int, points: int) -> list[int]:
    """Round 0 and `points` more: evenly spaced, with a start dense enough for a log axis."""
    if points >= K:
        return list(range(K + 1))
    if not points:
        return []
    even = np.linspace(K, 0, points - points // 5, endpoint=False).round()
    early = np.geomspace(1, even[-1], points // 5, endpoint=False).round()
    return np.unique([0, *early, *even]).astype(int).tolist()
