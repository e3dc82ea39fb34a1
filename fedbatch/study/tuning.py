"""The searches for tuned keys. They go in a few stages, and give poor candidates few trials.

A search sees only the order of scores, with those that differ by rounding alone as ties. So it
picks the same values on every runtime.
"""

import itertools
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from clients import streams
from clients.arrays import Floats
from fedbatch.study.search import Search

Candidate = tuple[float, ...]
"""Has a position on each axis."""

_REFINEMENTS = 4
_FIRST_INSTANCES = 5


class Stage(NamedTuple):
    candidates: int
    trials: int


@dataclass(frozen=True)
class Tried:
    values: dict[str, Any]
    score: float
    trials: int


class Tuner(ABC):
    """Call `ask` and `tell` once for each of the `stages`."""

    stages: list[Stage]

    def __init__(self, search: Search, stream: str) -> None:
        self.search, self.axes, self.stream = search, search.axes, stream
        self.scores: dict[str, tuple[Candidate, Tried]] = {}
        self.stage = 0
        self._trials = 0

    @abstractmethod
    def propose(self, count: int) -> list[Candidate]:
        """Return the next stage's candidates, the most wanted first."""

    def values(self, candidate: Candidate) -> dict[str, Any]:
        return {axis.name: axis.value(at) for axis, at in zip(self.axes, candidate, strict=True)}

    def ask(self) -> tuple[list[dict[str, Any]], int]:
        """Return the configurations to run next, and the trials of each."""
        count, trials = self.stages[self.stage]
        wanted: dict[str, Candidate] = {}
        for candidate in self.propose(count):
            candidate = tuple(min(max(float(at), 0.0), 1.0) for at in candidate)
            name = repr(self.values(candidate))
            if name not in self.scores or self.scores[name][1].trials < trials:
                wanted.setdefault(name, candidate)
        self._asked = dict(itertools.islice(wanted.items(), count))
        return [self.values(candidate) for candidate in self._asked.values()], trials

    def tell(self, scores: list[float]) -> None:
        trials = self.stages[self.stage].trials
        for (name, candidate), score in zip(self._asked.items(), scores, strict=True):
            self.scores[name] = candidate, Tried(self.values(candidate), score, trials)
        self.stage, self._trials = self.stage + 1, trials if scores else self._trials

    def ranked(self) -> list[Candidate]:
        """Return the candidates with the most trials, the best first. Among ties the middle one leads."""
        scored = sorted(
            (tried.score, own)
            for own, tried in self.scores.values()
            if tried.trials >= self._trials
        )
        ties: list[list[Candidate]] = []
        for index, (score, candidate) in enumerate(scored):
            before = scored[index - 1][0]
            if not index or (score != before and score - before > max(1e-13 * abs(before), 1e-26)):
                ties.append([])
            ties[-1].append(candidate)
        ties = [sorted(tie) for tie in ties]
        if scored[0][0] == math.inf:  # the smallest step is the nearest to working
            return ties[0]
        return [
            tie[i]
            for tie in ties
            for i in sorted(range(len(tie)), key=lambda i: abs(i - len(tie) // 2))
        ]

    @property
    def best(self) -> dict[str, Any]:
        return self.values(self.ranked()[0])

    @property
    def tried(self) -> list[Tried]:
        return [tried for _, tried in self.scores.values()]

    def _share(self, divisor: int, most: int) -> int:
        """Return a stage's trials. Even the first sees several instances, or it would fit one."""
        search = self.search
        instances = min(search.instances, _FIRST_INSTANCES) if divisor > 16 else search.instances
        return max(
            most // divisor, min(instances * search.fewest_trials, most), search.fewest_trials
        )


class GridSearch(Tuner):
    """Tries every point of the grids, and then the best with more trials."""

    def __init__(self, search: Search, stream: str) -> None:
        super().__init__(search, stream)
        size = math.prod(len(axis.grid) for axis in self.axes)
        self.stages = [
            Stage(size, max(min(search.trials, search.budget // size), search.fewest_trials))
        ]
        if size * search.trials > search.budget >= 4 * size * search.fewest_trials:
            few = search.budget // (2 * size)
            most = min(search.trials, search.budget // 4)
            self.stages = [Stage(size, few), Stage(search.budget // (2 * most), most)]

    def propose(self, count: int) -> list[Candidate]:
        if self.stage:
            return self.ranked()
        return list(
            itertools.product(*([axis.position(v) for v in axis.grid] for axis in self.axes))
        )


class LineSearch(Tuner):
    """For one key: a grid of octaves, then quarter octaves about its best, and then eighths."""

    OFFSETS = (range(-6, 7), (-4, -2, -1, 0, 1, 2))
    """The last stage looks further down, where a step that is rarely too large finds safety."""

    def __init__(self, search: Search, stream: str) -> None:
        super().__init__(search, stream)
        self.intervals = min(max(math.ceil(self.axes[0].width - 1e-9), 6), 32)
        counts = self.intervals + 1, 15, 6
        most = search.trials
        while True:
            self.stages = [
                Stage(n, self._share(part, most))
                for n, part in zip(counts, (32, 6, 1), strict=True)
            ]
            if (
                most <= search.fewest_trials
                or sum(n * trials for n, trials in self.stages) <= search.budget
            ):
                break
            most = most * 9 // 10

    def propose(self, count: int) -> list[Candidate]:
        if not self.stage:
            return [(i / self.intervals,) for i in range(count)]
        ((best,), *others), spacing = self.ranked(), 1 / (4 * self.stage * self.intervals)
        return [(best + offset * spacing,) for offset in self.OFFSETS[self.stage - 1]] + others


class Bisection(Tuner):
    """For one key and few runs: some likely values, and then halves of the gaps beside the best."""

    def __init__(self, search: Search, stream: str) -> None:
        super().__init__(search, stream)
        trials = max(min(search.trials, search.budget // 12), search.fewest_trials)
        runs = search.budget // trials
        first = max(round(runs * 5 / 12), 3)
        later = np.array_split(np.arange(runs - first), _REFINEMENTS)
        self.stages = [
            Stage(first, trials),
            *(Stage(len(own), trials) for own in later if len(own)),
        ]

    def propose(self, count: int) -> list[Candidate]:
        (low, high), first = self.axes[0].likely, self.stages[0].candidates
        if not self.stage:
            return [(at,) for at in np.linspace(low, high, count)]
        order = [at for (at,) in self.ranked()]
        best, each = order[0], np.arange(1, (count + 1) // 2 + 1)
        sides = []
        for sign in (-1, 1):
            if beside := [at for at in order if sign * (at - best) > 0]:
                near = min(beside, key=lambda at: abs(at - best))
                sides.append((order.index(near), best + (near - best) * each / (len(each) + 1)))
            else:  # nothing has been tried beyond it
                sides.append((0, best + sign * each * 1.5 * (high - low) / (first - 1)))
        sides.sort(key=lambda side: side[0])
        return [(at,) for pair in zip(*(points for _, points in sides), strict=True) for at in pair]


class JointSearch(Tuner):
    """For several keys: Sobol points, and then clouds about the best that take their shape from them.

    Good settings lie along ridges, such as that of a constant product of two steps.
    """

    def __init__(self, search: Search, stream: str) -> None:
        super().__init__(search, stream)
        budget, fewest = search.budget, search.fewest_trials
        most = max(min(search.trials, budget // 48), fewest)
        finalists = min(12, budget // (4 * most)) if most > fewest else 0
        left = budget - finalists * most
        shares = [(0.3, 64), (0.2, 32), (0.17, 32), (0.17, 16), (0.16, 8)]
        stages = [
            (int(left * share) // self._share(part, most), self._share(part, most))
            for share, part in shares
        ]
        stages = [(max(stages[0][0], 2), stages[0][1]), *stages[1:], (finalists, most)]
        self.stages = [Stage(min(count, 1024), trials) for count, trials in stages if count]

    def propose(self, count: int) -> list[Candidate]:
        if not self.stage:
            return self._first(count)
        ranked, trials = self.ranked(), self.stages[self.stage].trials
        if self.stage > _REFINEMENTS:
            return ranked
        kept = ranked[: max(count // 8, 1)] if trials > self._trials else []
        elite = np.array(ranked[: max(len(ranked) // (12 if self.stage == 1 else 6), 3)])
        widths = np.array([len(axis.grid) or axis.width for axis in self.axes])
        floor = (0.7**self.stage * (1 if count > 32 else 2.5) / widths) ** 2
        shape = np.linalg.cholesky(
            np.cov(elite.T, bias=True).reshape(len(widths), -1) + np.diag(floor)
        )
        key, each = streams.stream_key(self.stream, "refinement"), np.arange(2 * count)
        picks, reach = streams.uniforms(key, each, 0, self.stage, 2).T
        noise = streams.normals(key, each, 1, self.stage, len(widths)) @ shape.T
        cloud = elite[(picks**3 * len(elite)).astype(int)] + 4 ** -reach[:, None] * noise
        return kept + list(map(tuple, cloud))

    def _first(self, count: int) -> list[Candidate]:
        """Return the first key's line at the others' defaults, and then points all over."""
        from scipy.stats import qmc  # slow to import

        dim, wide = len(self.axes), count >= 100
        usual = np.array([axis.usual for axis in self.axes])
        line = np.tile(usual, (min(max(count // 3, 2), 28), 1))
        low, high = (0.0, 1.0) if wide else self.axes[0].likely
        line[:, 0] = np.linspace(low, high, len(line))
        shift = streams.uniforms(streams.stream_key(self.stream, "shift"), 0, 0, 0, dim)
        points: Floats = (
            qmc.Sobol(dim, scramble=False).random_base2((2 * count).bit_length()) + shift
        ) % 1
        if not wide:  # a few points stay near the defaults, and among the likely steps
            near = np.array([not axis.grid for axis in self.axes[1:]])
            points[:, 1:] = np.where(
                near, usual[1:] + (points[:, 1:] - usual[1:]) / 2, points[:, 1:]
            )
            points[:, 0] = low + (high - low) * points[:, 0]
        return list(map(tuple, np.vstack([line, points])))


def tuner_for(search: Search, stream: str) -> Tuner:
    points = math.prod(len(axis.grid) for axis in search.axes)
    if 0 < points * search.fewest_trials <= search.budget:
        return GridSearch(search, stream)
    if len(search.axes) > 1:
        return JointSearch(search, stream)
    line = LineSearch(search, stream) if not points else None
    if line and sum(count * trials for count, trials in line.stages) <= search.budget:
        return line
    return Bisection(search, stream)
