"""The race, for any number of keys.

Its first heat runs along the step, with the other keys switched off or at their defaults. That is
all the search of a method with one key, so a method that contains another cannot lose to it by
having more to search. A second heat, if there are other keys, moves them all.
"""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from clients.support import streams
from clients.support.arrays import Floats
from fedbatch.experiment.search_space import Configuration, Search
from fedbatch.tuning.heat import Heat, Stage


class _Shape(NamedTuple):
    """A stage's relative number of candidates, and its share of the finalists' trials."""

    candidates: int
    trials: float


_LINE = [_Shape(12, 1 / 16), _Shape(6, 1 / 4), _Shape(3, 1), _Shape(3, 1)]
_FIELD = [
    _Shape(200, 1 / 16),
    _Shape(140, 1 / 16),
    _Shape(70, 1 / 8),
    _Shape(40, 1 / 4),
    _Shape(8, 1),
]
_FEWEST_TRIALS = 4
"""The fewest trials of a candidate. Too large a step often has one lucky trial, seldom so many."""
_RERUN = 3
"""The candidates of a final with more trials than the line had: its winner and two challengers."""
_FIRST_INSTANCES = 5
_LINE_RUNS_A_TRIAL, _FEWEST_LINE_RUNS, _EXPENSIVE_LINE_RUNS_A_TRIAL = 9, 48, 12
_MOST_CANDIDATES = 1024
_ENOUGH_FOR_THE_RANGE = 12
"""The candidates needed to cover a key's whole range. Fewer begin among its likely values."""
_LONGEST_STRIDE = 4
_NEAR_THE_LINE = (-5, 4)
"""The octaves about the line's best step in which most of the field begins."""


def heats_of(search: Search, stream: str) -> list[Heat]:
    """Return the line, and the field if there are several keys."""
    runs = max(_LINE_RUNS_A_TRIAL * search.trials, _FEWEST_LINE_RUNS)
    runs = _EXPENSIVE_LINE_RUNS_A_TRIAL * search.trials if search.is_expensive else runs
    # The line is the same however many keys follow it, and always leaves them something.
    line = Line(search, min(runs, max(2 * search.budget // 3, 2 * search.fewest_trials)))
    if len(search.axes) == 1:
        return [line]
    left = search.budget - sum(count * trials for count, trials in line.stages)
    return [line, Field(search, left, line, stream)]


def _stages(search: Search, shapes: list[_Shape], runs: int, most: int) -> list[Stage]:
    """Return stages that spend at most these runs, and end on about `most` trials."""
    fewest = min(_FEWEST_TRIALS, math.ceil(most / 4))
    trials = []
    for shape in shapes:
        # Even the first stage sees several instances, or it would fit one.
        instances = search.instances if shape.trials > 1 / 16 else _FIRST_INSTANCES
        spread = min(instances, search.instances) * search.fewest_trials
        trials.append(search.whole(min(max(int(shape.trials * most), fewest, spread), most)))
    counts = [0] * len(shapes)
    for index in reversed(range(len(shapes))):  # the first stage takes what the others leave
        so_far = zip(shapes[: index + 1], trials[: index + 1], strict=True)
        scale = runs / sum(shape.candidates * each for shape, each in so_far)
        count = int(scale * shapes[index].candidates + 0.25)
        if index and trials[index - 1] < trials[index] == trials[-1]:  # a final needs a rival
            count = max(count, 2)
        counts[index] = min(count, runs // trials[index], _MOST_CANDIDATES)
        runs -= counts[index] * trials[index]
    return list(map(Stage, counts, trials))


class Line(Heat):
    """A search along the first key. It covers the range, and then fills the gaps beside the best."""

    def __init__(self, search: Search, runs: int) -> None:
        most = max(min(search.trials, runs // _LINE_RUNS_A_TRIAL), search.fewest_trials)
        super().__init__(search.axes, _stages(search, _LINE, runs, most))
        self.axis = search.axes[0]
        self.others = {axis.name: axis.plain for axis in search.axes[1:]}

    def propose(self, stage: int) -> Iterable[Configuration]:
        axis, (count, trials) = self.axis, self.stages[stage]
        if not self.tried:
            values = [] if axis.plain is None else [axis.plain]
            low, high = axis.ends
            if axis.likely and count < _ENOUGH_FOR_THE_RANGE:
                low, high = map(axis.place, axis.likely)
            count -= len(values)
            places = np.linspace(low, high, count) if count > 1 else [(low + high) / 2]
            values += map(self._value, places)
        else:
            ranked = self.ranked()
            leaders = [tried.values[axis.name] for tried in ranked]
            kept = (count + 1) // 2 if trials > ranked[0].trials else 0
            moves = self._moves(list(map(axis.place, leaders)), count - kept)
            # A held-out score is rough, and luck can hide its dip. The training loss is smooth.
            steadiest = min(ranked, key=lambda tried: tried.training_loss).values[axis.name]
            survivors = list(dict.fromkeys([leaders[0], steadiest, *leaders]))[:kept]
            values = [*survivors, *map(self._value, moves), *leaders]
        return [{axis.name: value} | self.others for value in values]

    def _value(self, place: float) -> Any:
        """Return the value there. Noise hides less than an eighth of an octave of the step.

        Keeping to the eighths lets methods that are alike end on the very same step.
        """
        is_noisy = self.axis.beyond and self.stages[-1].trials > 1
        return self.axis.value(round(8 * place) / 8 if is_noisy else place)

    def _moves(self, leaders: list[float], count: int) -> Iterator[float]:
        """Return places that divide the gaps beside the best, or go further out on an open side."""
        best, second = leaders[0], leaders[:2][-1]
        offsets = np.array([self.place(tried.values)[0] for tried in self.tried.values()]) - best
        below, above = (np.min(s * offsets[s * offsets > 0], initial=math.inf) for s in (-1, 1))
        downward = (count + (second <= best)) // 2  # an odd move goes toward the runner-up
        if self.axis.beyond and count > 2 and math.inf in (below, above):  # it may lie far out
            downward = count - 1 if below == math.inf else 1
        sides = []
        for sign, gap, share in ((-1, below, downward), (1, above, count - downward)):
            each = np.arange(1, share + 1)
            if gap < math.inf:
                sides.append(best + sign * gap * each / (share + 1))
            else:
                stride = min(below, above, _LONGEST_STRIDE)
                sides.append(best + sign * stride * each * (each + 1) / 2)
        pairs = itertools.zip_longest(*sides)
        return (place for pair in pairs for place in pair if place is not None)


class Field(Heat):
    """A search over all the keys, which begins a stage after the line because it needs its step.

    It first tries Sobol points, and then draws new candidates around the best so far. The draws
    have the covariance of those best, since good settings lie along ridges, such as that of a
    constant product of two steps.
    """

    def __init__(self, search: Search, runs: int, line: Line, stream: str) -> None:
        most, enough = line.stages[-1].trials, search.whole(_FEWEST_TRIALS)
        rerun = min(_RERUN, runs // enough - 1)
        if search.is_expensive and most < enough and rerun > 1:
            # The best of many single trials is often a lucky one at the edge of blowing up.
            stages = _stages(search, _FIELD[:-1], runs - rerun * enough, most)
            stages.append(Stage(rerun, enough))
        else:
            stages = _stages(search, _FIELD, runs, most)
        super().__init__(search.axes, [Stage(0, 0), *stages])
        self.line, self.stream = line, stream

    def propose(self, stage: int) -> Iterable[Configuration]:
        count, trials = self.stages[stage]
        if not self.tried:
            return map(self._at, self._spread(2 * count))
        ranked = self.ranked()
        leaders = [tried.values for tried in ranked]
        if trials > ranked[0].trials and stage == len(self.stages) - 1:
            incumbent = self.line.ranked()[0]
            return [incumbent.values] * (incumbent.trials < trials) + leaders
        kept = max(count // 6, 2) if trials > ranked[0].trials else 0
        elite = np.array([self.place(values) for values in leaders[: max(len(leaders) // 10, 4)]])
        return [*leaders[:kept], *map(self._at, self._around(elite, stage))]

    def _at(self, place: Floats) -> Configuration:
        return {axis.name: axis.value(at) for axis, at in zip(self.axes, place, strict=True)}

    def _spread(self, count: int) -> Floats:
        """Return the defaults, and then Sobol points.

        Three in four of them get a step that moves the model about as far as the line's best does.
        """
        from scipy.stats import qmc  # slow to import

        step, *others = self.axes
        shift = streams.uniforms(streams.stream_key(self.stream, "shift"), 0, 0, 0, len(self.axes))
        sobol = qmc.Sobol(len(shift), scramble=False).random_base2(count.bit_length())
        shares, (low, high) = (sobol + shift) % 1, np.array([axis.ends for axis in self.axes]).T
        places, best = low + (high - low) * shares, self.place(self.line.ranked()[0].values)
        places[0] = best[0], *(axis.place(axis.default) for axis in others)
        if step.beyond:
            near = best[0] + np.interp(shares[:, 0], (0, 1), _NEAR_THE_LINE)
            near[0] = best[0]
            near -= (places - best) @ [axis.scales_step for axis in self.axes]
            places[:, 0] = np.where(np.arange(len(places)) % 4 == 3, places[:, 0], near)
        return places

    def _around(self, elite: Floats, stage: int) -> Floats:
        count, dim = self.stages[stage].candidates, len(self.axes)
        least_spread = 0.7 ** (stage - 1) * (1 if count > 32 else 2.5)
        shape = np.linalg.cholesky(np.cov(elite.T, bias=True) + least_spread**2 * np.eye(dim))
        key, each = streams.stream_key(self.stream, "refinement"), np.arange(2 * count)
        picks, reach = streams.uniforms(key, each, 0, stage, 2).T
        noise = streams.normals(key, each, 1, stage, dim) @ shape.T
        return elite[(picks**3 * len(elite)).astype(int)] + 4 ** -reach[:, None] * noise
