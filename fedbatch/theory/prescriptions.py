"""The rounds, steps, schedules and outputs that the theorems ask for."""

import math
from dataclasses import dataclass

from clients.protocol.schedules import Schedule


def theory_rounds(L: float, mu: float | None, M: int, T: int) -> int:
    """Return the rounds that the high-probability paper asks for, before they are cut to T."""
    rounds = 4 * L / mu * math.log(M * T) if mu else math.sqrt(M * T)
    return max(math.ceil(rounds), 1)


@dataclass(frozen=True)
class StabilityConstants:
    """The constants of the stability paper. L is one example's smoothness."""

    n: int
    M: int
    H: int
    K: int
    rows: int
    """The number of rows in one sample."""
    L: float
    mu: float
    least_risk: float | None
    distance: float | None
    """The distance from the start to the population's minimizer."""

    def batch(self, local: bool) -> int:
        """Return the paper's b: the examples behind one update of all clients."""
        return self.M * self.rows * (1 if local else self.H)

    def updates(self, local: bool) -> int:
        return self.K * (self.H if local else 1)


def prescribe(theorem: int, mu: float | None, s: StabilityConstants) -> tuple[float, Schedule, str]:
    """Return the first step, its schedule and the output. A ValueError says what is missing."""
    if theorem in (3, 4, 10):
        if not s.distance or s.least_risk is None:
            raise ValueError(
                "this theorem needs a start away from a known minimizer. Set objective.l2."
            )
        if theorem == 10:
            balanced = s.distance * math.sqrt(s.n / s.L) / s.updates(local=True)
            return min(balanced, 1 / (4 * s.L)), Schedule(), "average"
        balanced = (
            s.distance * s.batch(local=False) / math.sqrt(s.L * s.n * max(s.least_risk, 1e-300))
        )
        return min(balanced, 1 / (2 * s.L)), Schedule(), "average"
    mu = mu or s.mu
    if not mu:
        raise ValueError("this theorem needs a strongly convex loss. Set objective.l2.")
    kappa = s.L / mu
    if theorem == 6:
        return 1 / (2 * s.L), Schedule("halfway", 4 * kappa), "weighted"
    # The paper counts updates from 1, so a step of c/(μ(a + t)) begins at c/(μ(a + 1)).
    c, a, output = (2, 4 * kappa, "last") if theorem == 8 else (4, 2 * kappa, "weighted")
    return c / (mu * (a + 1)), Schedule("inverse", a + 1), output
