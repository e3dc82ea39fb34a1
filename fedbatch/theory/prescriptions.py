"""The rounds, steps, schedules and outputs that the theorems ask for."""

import math
from dataclasses import dataclass

import numpy as np

from clients.cohort import Reference
from fedbatch.scenario.methods import TheoremStep
from fedbatch.scenario.schema import Scenario
from fedbatch.study.facts import Facts
from strategies.schedules import Schedule


def theory_rounds(reference: Reference, M: int, T: int) -> int:
    """Of the high-probability paper, before it is cut to T."""
    assert reference.L
    rounds = 4 * reference.L / reference.mu * math.log(M * T) if reference.mu else math.sqrt(M * T)
    return max(math.ceil(rounds), 1)


@dataclass(frozen=True)
class Setting:
    """The constants of the stability paper. L is one example's smoothness."""

    n: int
    M: int
    H: int
    K: int
    rows: int
    """In one sample."""
    L: float
    mu: float
    least_risk: float | None
    distance: float | None
    """From the start to the population's minimizer."""

    @classmethod
    def of(cls, scenario: Scenario, facts: Facts, H: int, K: int) -> "Setting":
        reference, drawn = facts.reference, scenario.population
        assert drawn and reference.L
        rows = drawn.n if scenario.batch_size == "full" else scenario.batch_size
        best, start = reference.minimizer, np.array(scenario.x0 or 0.0)
        distance = None if best is None else float(np.linalg.norm(best - start))
        return cls(
            drawn.n, facts.M, H, K, rows, reference.L, reference.mu or 0, reference.risk, distance
        )

    def batch(self, local: bool) -> int:
        """The paper's b: the examples behind one update of all clients."""
        return self.M * self.rows * (1 if local else self.H)

    def updates(self, local: bool) -> int:
        return self.K * (self.H if local else 1)


def prescribe(step: TheoremStep, s: Setting) -> tuple[float, Schedule, str]:
    """The first step, its schedule and the output. A ValueError says what is missing."""
    if step.theorem in (3, 4, 10):
        if not s.distance or s.least_risk is None:
            raise ValueError(
                "this theorem needs a start away from a known minimizer. Set objective.l2."
            )
        if step.theorem == 10:
            balanced = s.distance * math.sqrt(s.n / s.L) / s.updates(local=True)
            return min(balanced, 1 / (4 * s.L)), Schedule(), "average"
        balanced = (
            s.distance * s.batch(local=False) / math.sqrt(s.L * s.n * max(s.least_risk, 1e-300))
        )
        return min(balanced, 1 / (2 * s.L)), Schedule(), "average"
    mu = step.mu or s.mu
    if not mu:
        raise ValueError("this theorem needs a strongly convex loss. Set objective.l2.")
    kappa = s.L / mu
    if step.theorem == 6:
        return 1 / (2 * s.L), Schedule("halfway", 4 * kappa), "weighted"
    # The paper counts updates from 1, so a step of c/(μ(a + t)) begins at c/(μ(a + 1)).
    c, a, output = (2, 4 * kappa, "last") if step.theorem == 8 else (4, 2 * kappa, "weighted")
    return c / (mu * (a + 1)), Schedule("inverse", a + 1), output
