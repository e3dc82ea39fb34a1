"""One strategy's search, stage by stage."""

from collections.abc import Callable
from itertools import zip_longest

from fedbatch.experiment.search_space import Configuration, Search
from fedbatch.tuning.grid import Grid
from fedbatch.tuning.heat import Heat, Score, Tried
from fedbatch.tuning.race import heats_of

Entry = tuple[list[Configuration], int]
"""Candidates to run, and the trials of each."""


class Tuner:
    """A grid if the budget covers one, or else a race. Call `ask` and `tell` for each stage."""

    def __init__(self, search: Search, stream: str) -> None:
        is_grid = 0 < Grid.size(search) * search.fewest_trials <= search.budget
        self.heats: list[Heat] = [Grid(search)] if is_grid else heats_of(search, stream)
        self.stages = max(len(heat.stages) for heat in self.heats)

    @property
    def sizes(self) -> list[int]:
        """The most runs of each stage."""
        runs = ([count * trials for count, trials in heat.stages] for heat in self.heats)
        return list(map(sum, zip_longest(*runs, fillvalue=0)))

    def ask(self, stage: int) -> list[Entry]:
        self._asked = [(heat, asked) for heat in self.heats if (asked := heat.ask(stage))]
        return [(asked, heat.stages[stage].trials) for heat, asked in self._asked]

    def tell(self, stage: int, scores: list[list[Score]]) -> None:
        """Take the scores of each entry that `ask` returned."""
        for (heat, asked), own in zip(self._asked, scores, strict=True):
            heat.tell(stage, asked, own)

    def run(self, judge: Callable[[list[Configuration], int], list[Score]]) -> Tried:
        """Return the best, after all stages. `judge` scores an entry."""
        for stage in range(self.stages):
            self.tell(stage, [judge(*entry) for entry in self.ask(stage)])
        return self.best

    @property
    def best(self) -> Tried:
        """The first heat's winner, unless the second's is better by more than a standard error."""
        best, *rivals = (heat.ranked()[0] for heat in self.heats if heat.tried)
        reruns = (tried for tried in self.tried if tried.values == best.values)
        best = max(reruns, key=lambda tried: tried.trials)
        for rival in rivals:
            if rival.trials == best.trials and rival.beats(best, by=rival.gap_error(best)):
                return rival
        return best

    @property
    def tried(self) -> list[Tried]:
        return [tried for heat in self.heats for tried in heat.tried.values()]
