"""A heat: candidates that meet in stages, in which the better ones get more trials."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from clients.support.arrays import Floats
from fedbatch.experiment.search_space import Axis, Configuration


class Stage(NamedTuple):
    candidates: int
    trials: int


@dataclass(frozen=True)
class Tried:
    """How a candidate did. A lower score is better."""

    values: Configuration
    score: float
    trials: int
    batches: Floats = field(default_factory=lambda: np.zeros(1))
    """The same statistic of some equal parts of its trials, which show how much of it is chance."""
    training_loss: float = 0.0

    @np.errstate(all="ignore")
    def gap_error(self, other: "Tried") -> float:
        """Return the standard error of the gap to a candidate that ran the same trials."""
        gaps = self.batches - other.batches
        known = len(gaps) > 1 and np.isfinite(gaps).all()
        return float(gaps.std(ddof=1) / math.sqrt(len(gaps))) if known else 0.0

    def beats(self, other: "Tried", by: float = 0.0) -> bool:
        """Return whether it is better by more than this, and by more than rounding error."""
        return other.score - self.score > by + max(1e-13 * abs(self.score), 1e-26)


class Heat(ABC):
    """Candidates over several stages. Call `ask` and `tell` once for each.

    Scores that differ by rounding alone count as ties, so every runtime makes the same choices.
    """

    def __init__(self, axes: list[Axis], stages: list[Stage]) -> None:
        self.axes, self.stages = axes, stages
        self.tried: dict[str, Tried] = {}

    @abstractmethod
    def propose(self, stage: int) -> Iterable[Configuration]:
        """Return a stage's candidates, the most wanted first."""

    def ask(self, stage: int) -> list[Configuration]:
        """Return as many proposals as the stage has room for, but none that has had its trials."""
        count, trials = self.stages[stage] if stage < len(self.stages) else (0, 0)
        wanted = {repr(values): values for values in self.propose(stage)} if count else {}
        done = {name for name, tried in self.tried.items() if tried.trials >= trials}
        return list(itertools.islice((v for name, v in wanted.items() if name not in done), count))

    def tell(self, scored: Iterable[Tried]) -> None:
        self.tried |= {repr(tried.values): tried for tried in scored}

    def place(self, values: Configuration) -> tuple[float, ...]:
        return tuple(axis.place(values[axis.name]) for axis in self.axes)

    def ranked(self) -> list[Tried]:
        """Return the candidates with the most trials, the best first. Among ties the middle one leads."""
        most = max(tried.trials for tried in self.tried.values())
        finalists = (tried for tried in self.tried.values() if tried.trials == most)
        ties: list[list[Tried]] = []
        for tried in sorted(finalists, key=lambda tried: tried.score):
            if not ties or ties[-1][-1].beats(tried):
                ties.append([])
            ties[-1].append(tried)
        ties = [sorted(tie, key=lambda tried: self.place(tried.values)) for tie in ties]
        if ties[0][0].score == math.inf:  # the smallest step is the nearest to working
            return ties[0]
        return [
            tie[i]
            for tie in ties
            for i in sorted(range(len(tie)), key=lambda i: abs(i - len(tie) // 2))
        ]
