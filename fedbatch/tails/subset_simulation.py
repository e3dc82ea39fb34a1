"""Subset simulation: far quantiles, from runs that are led outwards level by level.

A run is a row of counters, each of which stands for one independent block of its randomness. From
Au and Beck, "Estimation of Small Failure Probabilities in High Dimensions by Subset Simulation".
"""

import math
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clients.support.arrays import Floats, Ints
from fedbatch.experiment.rare_runs import Effort

Counters = NDArray[np.uint32]
_GROWTH = 10
"""Each level keeps one run in so many, and grows it into that many."""
_ACCEPTANCE = 0.4
_LEAST_VARIETY, _MOST_SPREAD = 0.012, 0.1
"""Within these limits no estimate was 15% off the exact law, in 2,000 on 200 random quadratics."""


@dataclass(frozen=True)
class Estimate:
    quantiles: list[float]
    varieties: list[float]
    """For each quantile, the least share of distinct draws that a block had on the way to it."""


Repeat = Generator[Counters, Floats, Estimate]
"""A generator that yields runs, and is sent their errors."""


def repeat(
    blocks: int, deltas: Sequence[float], effort: Effort, random: np.random.Generator
) -> Repeat:
    """Estimate the 1 − δ quantiles once."""
    runs = random.integers(2**32, size=(effort.runs, blocks), dtype=np.uint32)
    errors = yield runs
    chance, share, variety = 1.0, 0.5, 1.0  # of reaching this level, and of redrawing a block
    found: dict[float, tuple[float, float]] = {}
    while True:
        ordered = np.sort(errors)[::-1]
        level = ordered[effort.runs // _GROWTH - 1]
        if level == ordered[-1]:  # a plateau, which only worse runs can leave
            level = np.min(ordered[ordered > level], initial=ordered[0])
        kept = np.flatnonzero(errors >= level)
        further, ends = chance * len(kept) / effort.runs, len(kept) == effort.runs
        for delta in (delta for delta in deltas if delta not in found):
            if ends or delta >= further / 2:
                quantile = float(ordered[max(round(delta / chance * effort.runs) - 1, 0)])
                lies_beyond = ends and delta < further / 2 and level < math.inf
                found[delta] = quantile, 0.0 if lies_beyond else variety
        if len(found) == len(set(deltas)):
            return Estimate(*map(list, zip(*map(found.__getitem__, deltas), strict=True)))
        chance, parents = further, random.permutation(kept)[: effort.runs // _GROWTH]
        parents = np.resize(parents, effort.runs // _GROWTH)
        generations = [(runs[parents], errors[parents])]
        for _ in range(_GROWTH - 1):
            runs, errors = (values.copy() for values in generations[-1])
            for _ in range(effort.moves):
                moved = _redrawn(runs, share, random)
                theirs = yield moved
                accepted = theirs >= level
                runs[accepted], errors[accepted] = moved[accepted], theirs[accepted]
                share = min(
                    max(share * math.exp((accepted.mean() - _ACCEPTANCE) / 2), 0.1 / blocks), 1
                )
            generations.append((runs, errors))
        runs, errors = (np.concatenate(values) for values in zip(*generations, strict=True))
        variety = min(variety, _least_variety(runs))


def run_together(
    repeats: Sequence[Repeat], errors_of: Callable[[Counters, Ints], Floats]
) -> list[Estimate]:
    """Take all the repeats to their ends. `errors_of` gets their runs, with each one's repeat."""
    waiting, done = dict(enumerate(map(next, repeats))), {}
    while waiting:
        sizes = [len(runs) for runs in waiting.values()]
        errors = errors_of(np.concatenate(list(waiting.values())), np.repeat(list(waiting), sizes))
        for index, own in zip(list(waiting), np.split(errors, np.cumsum(sizes)[:-1]), strict=True):
            try:
                waiting[index] = repeats[index].send(own)
            except StopIteration as end:
                done[index] = end.value
                del waiting[index]
    return [done[index] for index in range(len(repeats))]


def trusted(repeats: Sequence[Estimate], index: int) -> bool:
    """Return whether the repeats of one quantile kept their runs varied, and agree."""
    values = np.array([each.quantiles[index] for each in repeats])
    if min(each.varieties[index] for each in repeats) < _LEAST_VARIETY:
        return False
    if len(values) == 1 or not np.isfinite(values).all():
        return len(set(values)) == 1
    return bool(values.std(ddof=1) <= _MOST_SPREAD * abs(values.mean()))


def _redrawn(runs: Counters, share: float, random: np.random.Generator) -> Counters:
    """Return the runs with each block redrawn by this chance, and at least one of each run."""
    chosen: Any = random.random(size=runs.shape, dtype=np.float32) < share
    idle = np.flatnonzero(~chosen.any(axis=1))
    chosen[idle, random.integers(runs.shape[1], size=len(idle))] = True
    moved = runs.copy()
    moved[chosen] = random.integers(2**32, size=chosen.sum(), dtype=np.uint32)
    return moved


def _least_variety(runs: Counters) -> float:
    """Return the share of the runs that differ, in the block where they differ least."""
    return float((np.diff(np.sort(runs, axis=0), axis=0) > 0).mean(axis=0).min())
