"""The range in which H or a deadline is tuned: all that leaves a run of a sensible number of rounds."""

import math
from collections.abc import Callable

import numpy as np

from clients.protocol.replies import Description
from clients.support.keys import Tuned, UsualRange
from clients.support.sections import KeyFault
from fedbatch.experiment.budgets import fitted, require_fit
from fedbatch.experiment.cells import RunSpec
from fedbatch.experiment.search_space import LEVELS, Axis
from fedbatch.scenario.methods import Method

MOST_ROUNDS = 10_000
"""The most rounds of any candidate in the usual range, since each costs time however little it does."""
_MOST_SAMPLES = 10**9


def turn_axis(method: Method, spec: RunSpec, described: Description, H: int | None) -> Axis | None:
    """Return the axis of the strategy's H or deadline, if it tunes one. H is the scenario's.

    A deadline is searched by the samples that it leaves the median client, so both have one scale.
    """
    if not (name := method.tuned_turn_key):
        return None
    asked = method.H if name == "H" else method.assembly.searches[name]
    offset, unit = 0.0, 1.0
    if name == "deadline":
        clock = spec.roster(spec.algorithm(), described).clock
        assert clock
        offset, unit = clock.talking, float(np.median(clock.a_sample()))

    def value(samples: float) -> float:
        return round(samples) if name == "H" else offset + samples * unit

    def at(given: float) -> RunSpec:
        return spec.with_values({name: given})

    def fails(samples: int) -> bool:
        try:
            require_fit(at(value(samples)), described)
        except KeyFault:
            return True
        return False

    def filling(samples: int) -> float:
        """Return the largest value that gives as many rounds, since a smaller one leaves budget unused."""
        run = fitted(at(value(samples)), described)
        if run.timing.is_open_ended:
            return value(samples)
        return value(
            _least(
                lambda more: more > most or fitted(at(value(more)), described).K < run.K, samples
            )
            - 1
        )

    if isinstance(asked, Tuned) and not isinstance(asked, UsualRange):
        grid = tuple(sorted(set(asked.grid or ())))
        low, high = asked.range or (grid[0], grid[-1])
        open_ends = (name != "H" or low > 1, True)
        fewest, most = math.ceil((low - offset) / unit - 1e-9), int((high - offset) / unit + 1e-9)
        fills = not grid and (low - offset) / unit > 1 - 1e-9 and most - fewest >= LEVELS
    else:
        fewest = _least(lambda samples: fitted(at(value(samples)), described).K <= MOST_ROUNDS, 1)
        fewest = min(fewest, H or fewest)
        most = max(_least(fails, fewest) - 1, fewest)
        low, high, open_ends = value(fewest), value(most), (fewest > 1, False)
        grid, fills = (low,) * (low == high), True
    for end in (low, high):
        require_fit(at(end), described)
    spaced = np.geomspace(fewest, most, LEVELS + 1) if fills else np.zeros(0)
    axis = Axis(
        name=name,
        low=low,
        high=high,
        offset=offset if low > offset else 0.0,
        grid=grid,
        levels=tuple(min(max(filling(round(each)), low), high) for each in spaced),
        whole=name == "H",
        by_lane=False,
        open_ends=open_ends,
    )
    usual = min(max(value(H), low), high) if H else axis.value(sum(axis.ends) / 2)
    usual = min(grid, key=lambda item: abs(item - usual), default=usual)
    return axis.model_copy(update={"default": usual, "plain": usual})


def _least(passes: Callable[[int], bool], start: int) -> int:
    """Return the least number of samples from `start` on that passes, given that all above it do."""
    failing, passing = start - 1, start
    while passing < _MOST_SAMPLES and not passes(passing):
        failing, passing = passing, min(4 * passing, _MOST_SAMPLES)
    while passing - failing > 1:
        middle = math.ceil((failing + passing) / 2)
        failing, passing = (failing, middle) if passes(middle) else (middle, passing)
    return passing
