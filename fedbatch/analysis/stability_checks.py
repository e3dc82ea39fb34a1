"""The stability and risk bounds on minibatch and local SGD, checked against a cell's trials."""

import math
from typing import Any

import numpy as np

from clients.objectives.linear.population import PopulationCohort
from fedbatch.analysis.measured import MeasuredCell
from fedbatch.base.numbers import short
from fedbatch.base.statistics import Values
from fedbatch.experiment.planned import stability_constants
from fedbatch.metrics.metric import (
    EXCESS_RISK,
    GENERALIZATION_GAP,
    LOSS,
    STABILITY_L1,
    STABILITY_L2,
    TEST_LOSS,
    Metric,
)
from fedbatch.results.summary import INFINITE, MeanCheck, StabilityBounds, StabilityCurve
from fedbatch.scenario.methods import TheoremStep
from fedbatch.theory.stability import error_under_pl, gap_from_stability, gap_under_pl

_SETS_SOLVED = 100
"""The number of training sets whose own optimum is computed, for the bounds that need it."""


@np.errstate(all="ignore")  # a diverging run is a result, not a fault
def stability_bounds(cell: MeasuredCell) -> StabilityBounds | None:
    planned, cohort = cell.planned, cell.cohort(0)
    if not isinstance(cohort, PopulationCohort):
        return None
    run, curve = _Run(cell, cohort), StabilityCurve()
    if fails := run.failed_conditions():
        return StabilityBounds(fails=fails, checks=[], curve=curve)
    theorem, l1, l2 = run.stability()
    checks = []
    if planned.cell.twins:
        curve.round = cell.curve_rounds
        updates = np.array(curve.round, dtype=int) * (len(run.steps) // run.s.K)
        for metric, bound in ((STABILITY_L1, l1), (STABILITY_L2, l2)):
            if bound is not None:
                checks.append(run.check(f"Theorem {theorem}", metric, bound[-1]))
                setattr(curve, metric.name, bound[updates])
        checks += run.lemma_1()
    if planned.method.theorem and run.convex and not planned.method.output:
        checks += run.risk(planned.method.theorem)
    return StabilityBounds(fails=run.notes, checks=checks, curve=curve)


def _check(name: str, subject: str, bound: float, values: Values) -> MeanCheck:
    """Return a mean beside its bound. It is refuted only beyond three standard errors."""
    mean, error = float(values.mean()), float(values.std() / math.sqrt(max(len(values) - 1, 1)))
    verdict = "held" if mean <= bound else "refuted" if mean - 3 * error > bound else "inconclusive"
    return MeanCheck(
        bound=name,
        metric=subject,
        value=bound,
        mean=mean,
        stderr=error,
        slack=bound / mean if mean > 0 else math.inf,
        verdict=verdict if bound < math.inf else INFINITE,
    )


class _Run:
    """A cell in the paper's terms."""

    def __init__(self, cell: MeasuredCell, cohort: PopulationCohort) -> None:
        planned, spec, totals = cell.planned, cell.planned.cell.spec, cell.done.outcome.totals
        self.planned, self.final, self.cohort = planned, cell.final, cohort
        self.start_risk = cell.start[TEST_LOSS.name]
        self.s = stability_constants(planned.scenario, planned.info, spec.H, spec.K)
        self.local = not spec.algorithm().solver.sends_gradient
        self.convex = cohort.row_loss.is_convex
        self.b, updates = self.s.batch(self.local), self.s.updates(self.local)
        self.steps = cell.done.step * spec.schedule.factors(0, updates, updates)
        self.losses = totals.losses / planned.cell.trials
        self.G = cohort.largest_gradient(totals.longest)
        self.notes: list[str] = []

    def mean(self, metric: Metric) -> float:
        return float(self.final[metric.name].mean())

    def check(self, name: str, metric: Metric, bound: float) -> MeanCheck:
        return _check(name, metric.name, bound, self.final[metric.name])

    def failed_conditions(self) -> list[str]:
        spec, problem = self.planned.cell.spec, self.planned.cell.spec.problem
        conditions = {
            "the bounds are for plain minibatch and local SGD": not spec.algorithm().is_textbook,
            "the paper needs all clients to sample one training set (data.split: shared)": (
                self.cohort.heterogeneity is not None and self.s.M > 1
            ),
            "the bounds are for one instance": len(self.planned.infos) > 1,
            "the paper has all clients take part, honestly and equally": not spec.is_ideal,
            "the trials differ in their rounds": spec.timing.is_open_ended,
            "the paper has no added noise": problem.noise.kind != "none",
            "the paper draws its batches at random": problem.batch_size == "full",
            "local SGD has a bound for convex losses only": self.local and not self.convex,
            f"the step exceeds 2/L = {short(2 / self.s.L)}": self.steps.max() > 2 / self.s.L,
            "some trials diverged": not np.isfinite(self.final[LOSS.name]).all(),
        }
        return [condition for condition, fails in conditions.items() if fails]

    def stability(self) -> tuple[int, Values, Values | None]:
        """Return the theorem that applies, and its bounds on ε₁ and ε₂² after 0, 1, 2, ... updates."""
        s, eta, F = self.s, self.steps, self.losses
        l1_terms = 2 * math.sqrt(2 * s.L) / s.n * eta * np.sqrt(F)
        if not self.convex:
            return 7, self._accumulated(l1_terms, 1 + s.L * eta), None
        if s.mu and not self.local and eta.max() <= 1 / s.L:
            l2_terms = (16 * s.L * eta**2 / (s.n * self.b) + 32 * s.L * eta / (s.n**2 * s.mu)) * F
            kept = 1 - s.mu * eta / 2
            return 5, self._accumulated(l1_terms, kept), self._accumulated(l2_terms, kept)
        return 9 if self.local else 2, np.cumsum([0, *l1_terms]), self._l2_convex(F)

    def _l2_convex(self, losses: Values) -> Values:
        """Return ε̄², which Theorems 2 and 9 imply."""
        s, done = self.s, np.arange(len(self.steps) + 1)
        factor = 16 * s.L * (1 / (s.n * self.b) + done / s.n**2)
        return factor * np.cumsum([0, *(self.steps**2 * losses)])

    def _accumulated(self, terms: Values, kept: Values) -> Values:
        totals = [0.0]
        for term, factor in zip(terms.tolist(), kept.tolist(), strict=True):
            totals.append(totals[-1] * factor + term)
        # An averaged output is at most as far from its twin as the worst of its iterates.
        is_last = self.planned.cell.spec.output == "last"
        return np.array(totals) if is_last else np.maximum.accumulate(totals)

    def lemma_1(self) -> list[MeanCheck]:
        smooth = gap_from_stability(self.s.L, self.mean(STABILITY_L2), self.mean(LOSS))
        bounds = {"Lemma 1, ℓ2": smooth} | (
            {"Lemma 1, ℓ1": self.G * self.mean(STABILITY_L1)} if self.convex else {}
        )
        return [self.check(name, GENERALIZATION_GAP, bound) for name, bound in bounds.items()]

    def risk(self, step: TheoremStep) -> list[MeanCheck]:
        """Return the checks of the theorem whose step this is."""
        s, name, worst = self.s, f"Theorem {step.theorem}", float(self.losses.max())
        if step.theorem in (3, 4):
            return self._theorem_3()
        if step.theorem == 8:
            return self._theorem_8(step.mu or s.mu)
        if step.theorem == 10:
            return self._theorem_10()
        gap = 4 * self.G * math.sqrt(2 * s.L * worst) / (s.n * s.mu)
        if step.theorem == 11:
            gap *= 2 * math.log1p(len(self.steps) * s.mu / (2 * s.L))
        return [self.check(name, GENERALIZATION_GAP, gap)]

    def _theorem_3(self) -> list[MeanCheck]:
        s, eta = self.s, self.steps[0]
        assert s.least_risk is not None and s.distance
        if self.b < 2:
            self.notes.append("Theorem 3 needs a batch of at least 2")
            return []
        level = (s.least_risk + s.distance**2 / (2 * eta * s.K) + self.start_risk / s.K) / (
            1 - 2 * eta * s.L / self.b
        )
        gap = gap_from_stability(s.L, self._l2_convex(np.full(s.K, level))[-1], level)
        excess, subject = level - s.least_risk, "training loss along the run, less F*"
        return [
            _check("Lemma 15", subject, excess, self.losses - s.least_risk),
            self.check("Theorem 3", EXCESS_RISK, excess + gap),
        ]

    def _solved(self) -> list[Any]:
        cell = self.planned.cell
        return [
            self.cohort.training_reference(f"{cell.seed}/run", trial)
            for trial in range(min(cell.trials, _SETS_SOLVED))
        ]

    def _variance(self) -> float:
        """Return a bound on one example's squared gradient, which is at most 2L times its loss."""
        return 2 * self.s.L * float(self.losses.max())

    def _theorem_8(self, mu: float) -> list[MeanCheck]:
        s, solved = self.s, self._solved()
        if any(found.optimum is None or found.mu < mu * (1 - 1e-9) for found in solved):
            self.notes.append(f"Theorem 8 needs every training set to be PL with μ = {short(mu)}")
            return []
        optima = np.array([found.optimum for found in solved])
        errors = self.final[LOSS.name][: len(optima)] - optima
        start = self.start_risk - optima.mean()
        bound = error_under_pl(s.L, mu, s.K, self.b, start, self._variance())
        checks = [_check("Lemma 17", "optimization error", bound, errors)]
        if s.n * mu < 4 * s.L:
            self.notes.append("Lemma 16 needs L ≤ nμ/4")
            return checks
        gap = gap_under_pl(s.L, mu, s.n, self.mean(LOSS), errors.mean())
        return [*checks, self.check("Lemma 16", GENERALIZATION_GAP, gap)]

    def _theorem_10(self) -> list[MeanCheck]:
        s, eta, solved, v = self.s, self.steps[0], self._solved(), self._variance()
        if any(found.minimizer is None for found in solved):
            self.notes.append("Theorem 10 needs every training set to have a minimizer")
            return []
        start = np.array(self.planned.cell.spec.x0 or 0.0)
        distance2 = np.mean([np.sum((found.minimizer - start) ** 2) for found in solved])
        optimization = (
            2 * distance2 / (eta * len(self.steps))
            + 2 * eta * v / self.b
            + 4 * s.L * (s.H - 1) * eta**2 * v
        )
        gap = gap_from_stability(s.L, self._l2_convex(self.losses)[-1], float(self.losses.mean()))
        return [self.check("Theorem 10", EXCESS_RISK, optimization + gap)]
