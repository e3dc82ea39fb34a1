"""The search of keys that all have grids."""

import itertools
import math
from collections.abc import Iterable

from fedbatch.experiment.search_space import Configuration, Search
from fedbatch.tuning.heat import Heat, Stage


class Grid(Heat):
    """A search of every point. If the budget cannot give each all the trials, the best get them later."""

    def __init__(self, search: Search) -> None:
        size, budget = self.size(search), search.budget
        stages = [Stage(size, min(search.trials, budget // size))]
        if size * search.trials > budget >= 8 * size * search.fewest_trials:
            most = min(search.trials, budget // 4)
            stages = [Stage(size, budget // (2 * size)), Stage(budget // (2 * most), most)]
        super().__init__(search.axes, [Stage(n, search.whole(trials)) for n, trials in stages])

    @staticmethod
    def size(search: Search) -> int:
        """Return the number of points, which is 0 unless every key has a grid."""
        return math.prod(len(axis.grid) for axis in search.axes)

    def propose(self, stage: int) -> Iterable[Configuration]:
        if stage:
            return [tried.values for tried in self.ranked()]
        names = [axis.name for axis in self.axes]
        points = itertools.product(*(axis.grid for axis in self.axes))
        return (dict(zip(names, point, strict=True)) for point in points)
