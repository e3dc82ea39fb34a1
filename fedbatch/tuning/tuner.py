"""One strategy's search, stage by stage."""

from itertools import zip_longest
from typing import NamedTuple

from fedbatch.experiment.search_space import Configuration, Search
from fedbatch.tuning.grid import Grid
from fedbatch.tuning.heat import Heat, Tried
from fedbatch.tuning.race import heats_of


class Entry(NamedTuple):
    """A heat's candidates for one stage. The heat must be told their scores before the next."""

    heat: Heat
    candidates: list[Configuration]
    trials: int


class Tuner:
    """A grid if the budget covers one, or else a race."""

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
        asked = ((heat, heat.ask(stage)) for heat in self.heats)
        return [Entry(heat, own, heat.stages[stage].trials) for heat, own in asked if own]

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
