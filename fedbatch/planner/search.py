"""The search over strategies, H and K, within the scenario's T samples a client."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from fedbatch.base.errors import InputError
from fedbatch.experiment.planned import PlannedCell
from fedbatch.planner.evaluator import Evaluator, resized
from fedbatch.planner.quantiles import Candidate

RESOLUTION = 1.08
"""The factor to within which H, K and the time are found."""
_MARGIN = 0.98
"""The factor by which the search lowers its aim after each failed confirmation."""
_ATTEMPTS = 6


@dataclass(frozen=True)
class Goal:
    delta: float
    target: float | None
    max_rounds: int | None

    def __post_init__(self) -> None:
        if self.target is None and self.max_rounds is None:
            raise InputError("give --target, --max-rounds or both")
        if not 1e-12 <= self.delta <= 0.5:
            raise InputError(f"--delta must be from 1e-12 to 0.5, not {self.delta:g}")
        for flag, value in (("--target", self.target), ("--max-rounds", self.max_rounds)):
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"{flag} must be positive, not {value:g}")


class Search(ABC):
    candidates: list[PlannedCell]
    evaluator: Evaluator

    @abstractmethod
    def most_accurate(self) -> Candidate:
        """Return the setting with the least quantile, as fresh trials confirm it."""

    @abstractmethod
    def _cheapest_of(
        self, planned: PlannedCell, target: float, rival: Candidate | None
    ) -> Candidate | None:
        """Return a strategy's cheapest setting that meets the target and costs less than the rival."""

    def cheapest(self, target: float) -> Candidate | None:
        """Return a setting whose whole interval is below the target, on fresh trials too."""
        margin = _MARGIN if self.evaluator.trials else _MARGIN**4  # subset simulation is rougher
        for attempt in range(_ATTEMPTS):
            best = None
            for planned in self.candidates:
                best = self._cheapest_of(planned, target * margin**attempt, best) or best
            if not best:
                return None
            if (
                confirmed := self.evaluator.confirm(best.planned, best.values, target)
            ).high <= target:
                return confirmed
        return None


class BudgetSearch(Search):
    def __init__(
        self, candidates: list[PlannedCell], T: int, goal: Goal, evaluator: Evaluator
    ) -> None:
        self.candidates, self.T, self.evaluator = candidates, T, evaluator
        self.most_rounds = min(goal.max_rounds or T, T)

    def most_accurate(self) -> Candidate:
        best = None
        for K in reversed(self._ladder(2)):
            for planned in self.candidates:
                found = self.evaluator.measure(
                    resized(planned, self.T // K, K), best.value if best else math.inf
                )
                # More rounds must earn their place by more than the noise in a quantile.
                if not best:
                    best = found
                elif K < best.planned.cell.spec.K:
                    near = found.high < math.inf and found.value <= 1.02 * min(
                        best.value, self._lowest()
                    )
                    best = found if near else best
                elif found.high < math.inf and found.value < (1 - 1e-9) * best.value:
                    best = found
        assert best
        return self.evaluator.confirm(best.planned, best.values)

    def _lowest(self) -> float:
        return min(
            (s.value for s in self.evaluator.measured.values() if s.high < math.inf),
            default=math.inf,
        )

    def _ladder(self, ratio: float, start: int = 1) -> list[int]:
        rungs = math.ceil(math.log(self.most_rounds / start, ratio))
        return sorted(
            {min(math.ceil(start * ratio**n), self.most_rounds) for n in range(rungs + 1)}
        )

    def _cheapest_of(
        self, planned: PlannedCell, target: float, rival: Candidate | None
    ) -> Candidate | None:
        def meets(H: int, K: int) -> Candidate | None:
            found = self.evaluator.measure(resized(planned, H, K), target, target)
            return found if found.high <= target else None

        def affordable(H: int, K: int) -> bool:
            return not rival or self.evaluator.price(resized(planned, H, K)) < self.evaluator.price(
                rival.planned
            )

        ladder = [K for K in self._ladder(2) if affordable(1, K)]
        if ladder and ladder[-1] < self.most_rounds:
            ladder.append(
                _least(ladder[-1], self.most_rounds, lambda K: not affordable(1, K), exactly=True)
                - 1
            )
        enough = next((K for K in ladder if meets(self.T // K, K)), None)
        if not enough:
            return None
        too_few = max((K for K in ladder if enough > K), default=0)
        fewest = _least(too_few, enough, lambda K: bool(meets(self.T // K, K)))
        if not planned.scenario.cost:  # samples are free, so all of them go to the margin of safety
            found = meets(self.T // fewest, fewest)
            return found if found and affordable(self.T // fewest, fewest) else None

        best = None
        for K in self._ladder(2**0.5, fewest):
            most = _least(0, self.T // K + 1, lambda H, K=K: not affordable(H, K), exactly=True) - 1  # type: ignore[misc]
            if not most:
                break
            if meets(most, K):
                rival = best = meets(_least(0, most, lambda H, K=K: bool(meets(H, K))), K)  # type: ignore[misc]
        return best


def _least(failing: int, passing: int, test: Callable[[int], bool], exactly: bool = False) -> int:
    """Return about the least number that passes, by bisection."""
    while passing - failing > 1 and (exactly or passing > failing * RESOLUTION):
        middle = (failing + passing) // 2
        failing, passing = (failing, middle) if test(middle) else (middle, passing)
    return passing
