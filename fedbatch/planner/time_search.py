"""The search for the least modelled time, among strategies whose rounds go by the clock."""

import math
from dataclasses import replace

from clients.support.sections import KeyFault
from fedbatch.experiment.budgets import require_fit
from fedbatch.experiment.planned import PlannedCell
from fedbatch.experiment.turn_search import turn_axis
from fedbatch.planner.evaluator import Evaluator
from fedbatch.planner.quantiles import Candidate
from fedbatch.planner.search import RESOLUTION, Search


class TimeSearch(Search):
    """It bisects on `seconds`. At each, a strategy's H or deadline is tuned along with its step."""

    def __init__(self, candidates: list[PlannedCell], seconds: float, evaluator: Evaluator) -> None:
        self.candidates, self.seconds, self.evaluator = candidates, seconds, evaluator

    def most_accurate(self) -> Candidate:
        found = [self.evaluator.measure(planned, math.inf) for planned in self.candidates]
        best = min(found, key=lambda each: each.value)
        return self.evaluator.confirm(best.planned, best.values)

    def _cheapest_of(
        self, planned: PlannedCell, target: float, rival: Candidate | None
    ) -> Candidate | None:
        def meets(seconds: float) -> Candidate | None:
            shorter = _within(planned, seconds)
            found = shorter and self.evaluator.measure(shorter, target, target)
            return found if found and found.high <= target else None

        best = meets(_seconds(rival) / RESOLUTION if rival else self.seconds)
        too_short = 0.0
        while best and _seconds(best) > too_short * RESOLUTION:
            tried = math.sqrt(too_short * _seconds(best)) or _seconds(best) / 4
            if found := meets(tried):
                best = found
            else:
                too_short = tried
        return best


def _seconds(found: Candidate) -> float:
    return found.planned.cell.spec.timing.seconds or 0.0


def _within(planned: PlannedCell, seconds: float) -> PlannedCell | None:
    """Return the cell with that budget to three digits, or None if no round of it fits."""
    planned = planned.with_specs(lambda spec: spec.with_timing(seconds=float(f"{seconds:.3g}")))
    cell, described = planned.cell, planned.info.description
    assert cell.search
    try:
        turn = turn_axis(planned.method, cell.spec, described, None)
        planned = planned.with_values({turn.name: turn.plain} if turn else {})
        require_fit(planned.cell.spec, described)
    except KeyFault:
        return None
    axes = [turn if turn and axis.name == turn.name else axis for axis in cell.search.axes]
    search = cell.search.model_copy(update={"axes": axes})
    return replace(planned, cell=planned.cell.model_copy(update={"search": search}))
