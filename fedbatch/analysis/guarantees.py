"""The high-probability bounds that apply to a cell. They are known before any trial is run."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from clients.cohorts.cohort import Cohort
from clients.protocol.requests import Evaluate
from clients.support.arrays import Floats
from clients.support.noise import HEAVY_TAILED
from fedbatch.base.numbers import short
from fedbatch.experiment.planned import PlannedCell
from fedbatch.metrics.metric import MEAN_GRADIENT_NORM, SUBOPTIMALITY, Metric
from fedbatch.tails.exact_law import NoLaw, final_law
from fedbatch.tails.quadratic_form import Mixture
from fedbatch.theory.convergence import Constants

ROUNDING = 1 + 1e-12
"""The factor by which a number may pass its limit through rounding."""
_MOST_ANCHOR_VALUES = 1e9
"""The limit on updates × rows × dimension in the anchored bound's descent without noise."""


@dataclass
class Guarantees:
    metric: Metric
    fails: list[str] = field(default_factory=list)
    """The conditions that do not hold."""
    sigma: float | None = None
    bounds: dict[str, Floats] = field(default_factory=dict)
    """Each bound as [rounds, deltas]. Chernoff's has the last round alone."""

    @property
    def least(self) -> Floats | None:
        """The least bound after the last round, for each δ."""
        return np.min([b[-1] for b in self.bounds.values()], axis=0) if self.bounds else None


def law_of(
    planned: PlannedCell, step: float, cohort: Callable[[int], Cohort], share: float = 1
) -> Mixture | str:
    """Return the law of the final suboptimality under Gaussian noise, or the reason why not.

    It may take this `share` of the usual limit on its operations.
    """
    pairs = list(zip(planned.cell.specs, planned.infos, strict=True))
    try:
        return Mixture(
            [
                final_law(spec, step, info, partial(cohort, instance), share / len(pairs))
                for instance, (spec, info) in enumerate(pairs)
            ]
        )
    except NoLaw as reason:
        return str(reason)


def guarantees(
    planned: PlannedCell,
    step: float,
    law: Mixture | str,
    cohort: Callable[[int], Cohort],
    rounds: list[int],
    deltas: list[float],
) -> Guarantees:
    """Return the bounds after each of these rounds, of which the last is K."""
    found = Guarantees(SUBOPTIMALITY if planned.info.reference.mu else MEAN_GRADIENT_NORM)
    found.fails = _failed_conditions(planned, step)
    if not found.fails:
        _add_batched_bounds(found, planned, step, cohort(0), rounds, deltas)
    on_suboptimality = found.metric == SUBOPTIMALITY or not found.bounds
    if isinstance(law, Mixture) and on_suboptimality and not planned.info.problem.deterministic:
        found.metric = SUBOPTIMALITY
        found.bounds["chernoff"] = np.array([[law.chernoff(delta) for delta in deltas]])
    return found


def _add_batched_bounds(
    found: Guarantees,
    planned: PlannedCell,
    step: float,
    cohort: Cohort,
    rounds: list[int],
    deltas: list[float],
) -> None:
    info, spec, L = planned.info, planned.cell.spec, planned.info.reference.L
    batch = spec.minibatch_size(info.M)
    assert L and batch
    constants = _constants(planned, step, batch, cohort)
    updates, found.sigma = [k * spec.H // batch for k in rounds], constants.sigma
    for name, share, limit in (("published", 1 / 2, "1/(2L)"), ("sharp", 1, "1/L")):
        if step > ROUNDING * share / L:
            found.fails.append(
                f"the {name} bound needs a step of at most {limit} = {short(share / L)}"
            )
        else:
            bound = getattr(constants, name)
            found.bounds[name] = np.array([[bound(k, delta) for delta in deltas] for k in updates])
    if not constants.mu:
        return
    found.bounds["moment"] = constants.moment(updates[-1], np.array(deltas))[updates]
    if not spec.problem.objective.traits.is_convex:
        return
    rows = info.description.rows.sum() if spec.problem.has_rows else info.dim
    if updates[-1] * rows * info.dim > _MOST_ANCHOR_VALUES:
        found.fails.append("the anchored bound's descent without noise would take too long")
        return
    path = _descent(planned, step, cohort, updates[-1])
    found.bounds["anchored"] = np.array(
        [[constants.anchored(k, delta, *path[k]) for delta in deltas] for k in updates]
    )


def _constants(planned: PlannedCell, step: float, batch: int, cohort: Cohort) -> Constants:
    info, reference, problem = planned.info, planned.info.reference, planned.cell.spec.problem
    assert reference.L and reference.row_sigma is not None
    added = cohort.noise.sigma
    # Without added noise, each row of a sample is a sample of its own.
    rows = 1 if added or problem.batch_size == "full" else problem.batch_size
    return Constants(
        L=reference.L,
        mu=reference.mu or 0.0,
        step=step,
        start=_descent(planned, step, cohort, 0)[0][0],
        sigma=added + reference.row_sigma,
        dim=info.dim,
        H=batch * rows,
        samples=batch * rows / float(info.weights @ info.weights),
        variance=None if reference.row_sigma else cohort.noise.variance(info.dim),
    )


@np.errstate(all="ignore")  # a start far away leaves a bound infinite
def _descent(
    planned: PlannedCell, step: float, cohort: Cohort, updates: int
) -> list[tuple[float, float]]:
    """Return the suboptimality and the gradient's length along gradient descent without noise."""
    info, path = planned.info, []
    x = planned.cell.spec.start(info.description)[None]
    for _ in range(updates + 1):
        at = cohort.evaluate(Evaluate(x, info.weights))
        assert at.gradient is not None
        error = at.loss[0] - (info.reference.optimum or 0)  # losses on data are never negative
        path.append((max(float(error), 0.0), float(np.linalg.norm(at.gradient))))
        x = x - step * at.gradient
    return path


def _failed_conditions(planned: PlannedCell, step: float) -> list[str]:
    """Return the conditions that do not hold, of those that every bound but Chernoff's needs."""
    reference, spec, problem = planned.info.reference, planned.cell.spec, planned.cell.spec.problem
    batch = spec.minibatch_size(planned.info.M)
    if not batch and not spec.is_ideal:
        return ["the paper's bounds need equal work by honest clients in every round"]
    if not batch or (batch != spec.H and not reference.mu):
        return ["the paper's bounds are for Batched FL, and this is another algorithm"]
    if planned.has_own_loss:
        return ["beside models of the clients' own, no error is counted from the optimum"]
    if len(planned.infos) > 1:
        return ["the paper's bounds are for one problem, and there are several instances"]
    if problem.population:
        return ["each trial has an objective of its own"]
    if not reference.L or (reference.optimum is None and (reference.mu or not problem.data)):
        return ["the objective's L or least value is not known"]
    conditions = {
        f"the step is not below 2/L = {short(2 / reference.L)}": step >= 2 / reference.L,
        "only some clients take part in a round": not spec.all_count,
        "the trials differ in their rounds": spec.timing.is_open_ended,
        "shuffled rows are not independent samples": problem.is_shuffled,
        "the step is not constant": not spec.schedule.is_constant,
        "the output is not the last iterate": spec.output != "last",
        f"{problem.noise.kind} noise has heavy tails, so no σ exists": problem.noise.kind
        in HEAVY_TAILED,
        "least squares' sampling noise grows with x, so no σ exists": reference.row_sigma is None,
        "without strong convexity, the bound is on mean_gradient_norm2, which only the theory's step records on data": (
            not (reference.mu or planned.cell.every_gradient)
        ),
    }
    return [condition for condition, fails in conditions.items() if fails]
