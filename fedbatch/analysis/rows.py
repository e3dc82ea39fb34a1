"""One cell's item of the summary's `results`."""

from dataclasses import asdict
from pathlib import Path
from typing import Literal

import numpy as np

from clients.protocol.requests import Evaluate
from clients.support.plugins import shown
from fedbatch.analysis.client_scores import by_client
from fedbatch.analysis.convergence_checks import convergence_bounds
from fedbatch.analysis.costs import spent, to_target, whole
from fedbatch.analysis.exact_tails import exact_record
from fedbatch.analysis.final_statistics import describe
from fedbatch.analysis.guarantees import law_of
from fedbatch.analysis.measured import MeasuredCell
from fedbatch.analysis.stability_checks import stability_bounds
from fedbatch.analysis.tuning import became, tuning_record, untuned_keys
from fedbatch.experiment.cells import client_weights
from fedbatch.experiment.planned import PlannedCell
from fedbatch.metrics.metric import SUBOPTIMALITY
from fedbatch.results.summary import Budget, ClientShares, ErrorParts, Row
from fedbatch.scenario.schema import Scenario
from fedbatch.tails.exact_law import MOST_CELLS

_ALIKE = 1e-9
"""The size of the clients' gradients at the optimum below which they share it."""


def cell_row(
    measured: MeasuredCell,
    rivals: list[MeasuredCell],
    cells: int,
    problem: int,
    target: float | None,
) -> Row:
    """Return the row of one of so many cells. The rivals share its point of the sweep."""
    planned, outcome, higher = measured.planned, measured.done, measured.better_higher
    cell, spec, reference = planned.cell, planned.cell.spec, planned.info.reference
    costs, metric = measured.costs, measured.metric.name
    final = {
        name: describe(values, planned.scenario.delta, measured.instances, name in higher)
        for name, values in measured.final.items()
    }
    data = planned.scenario.data
    too_many = f"the sweep has more than {MOST_CELLS:,} cells"
    law = law_of(planned, outcome.step, measured.cohort) if cells <= MOST_CELLS else too_many
    if planned.has_own_loss and not isinstance(law, str):
        law = "beside models of the clients' own, no error is counted from the optimum"
    return Row(
        strategy=Path(shown(spec.kind)).name,
        label=planned.label,
        point=planned.point,
        M=planned.info.M,
        H=spec.H,
        K=round(costs.rounds),
        step=outcome.step,
        schedule=asdict(spec.schedule),
        output=spec.output,
        options=spec.options,
        tuned=outcome.tuned,
        untuned=untuned_keys(measured),
        became=became(measured),
        trials=cell.trials,
        instances=measured.instances,
        diverged=measured.diverged,
        blew_up=measured.blew_up,
        **spent(planned, costs)._asdict(),
        budget=_budget(planned.scenario, [measured, *rivals]),
        bytes_up=whole(costs.bytes_up),
        bytes_down=whole(costs.bytes_down),
        gradients=whole(costs.gradients),
        discarded=whole(costs.discarded),
        wasted=costs.wasted / costs.samples if costs.samples else 0.0,
        staleness=costs.staleness / costs.messages if costs.messages else 0.0,
        clients=_client_shares(measured),
        privacy=spec.privacy,
        dim=planned.info.dim,
        optimum=reference.optimum,
        least_risk=reference.risk,
        L=reference.L,
        mu=reference.mu,
        minibatch_size=spec.minibatch_size(planned.info.M),
        deterministic=spec.is_deterministic,
        participants=spec.participants,
        by_client=by_client(measured),
        leaves_out=planned.scenario.leaves_out,
        metric=metric,
        better_higher=sorted(higher),
        statistic=cell.statistic,
        validation_share=data.validation_share if data is not None else 0.0,
        measured_on=planned.metric.rows,
        held_out_rows=measured.held_out_rows,
        score=measured.score(),
        start=measured.start[metric],
        final=final,
        bounds=convergence_bounds(measured, law),
        exact=exact_record(measured, law, final),
        stability=stability_bounds(measured) if planned.scenario.population else None,
        error=_error_parts(measured),
        bias_cause=_bias_cause(planned, outcome.step),
        faulty=spec.faulty,
        tuning=tuning_record(measured, rivals),
        problem=problem,
        to_target=None if target is None else to_target(measured, target),
    )


def _budget(scenario: Scenario, cells: list[MeasuredCell]) -> Budget | None:
    if scenario.seconds:
        return Budget(unit="seconds", amount=scenario.seconds)
    spends_T = any(each.planned.cell.spec.timing.T for each in cells)
    return Budget(unit="samples", amount=scenario.T) if spends_T else None


def _bias_cause(planned: PlannedCell, step: float) -> Literal["rounds", "drift", ""]:
    spec, algorithm = planned.cell.spec, planned.cell.spec.algorithm()
    is_exact_mean = algorithm.aggregator.traits.plain and not algorithm.all_uploads
    if not (spec.is_evenly_heard and is_exact_mean and spec.participants == planned.info.M):
        return ""
    L = planned.info.reference.L
    converges = planned.scenario.objective.traits.is_convex and L is not None and step * L < 2
    decays = getattr(algorithm.solver, "weight_decay", 0)
    if not (converges and algorithm.solver.traits.plain) or decays or algorithm.is_private:
        return ""
    if algorithm.solver.sends_gradient or planned.info.differences.get("zeta", 1) < _ALIKE:
        return "rounds" if algorithm.has("plain") else ""
    return "drift" if algorithm.pulls_by_steps else ""


def _client_shares(measured: MeasuredCell) -> ClientShares | None:
    planned, pulls = measured.planned, measured.done.outcome.totals.pulls
    spec, info = planned.cell.spec, planned.info
    if planned.baseline or not np.sum(pulls):
        return None
    return ClientShares(
        speed=spec.timing.speed.of_clients(info.M, spec.problem.stream).tolist(),
        weight=client_weights(info.description, spec.weights).tolist(),
        counted=(pulls / pulls.sum()).tolist(),
    )


@np.errstate(all="ignore")
def _error_parts(measured: MeasuredCell) -> ErrorParts | None:
    n, errors = measured.planned.cell.trials, measured.final.get(SUBOPTIMALITY.name)
    if errors is None or measured.planned.baseline or n < 2 or not np.isfinite(errors).all():
        return None
    centres = []
    for instance, (info, outcome) in enumerate(
        zip(measured.planned.infos, measured.done.outcomes, strict=True)
    ):
        at_mean = Evaluate(outcome.totals.x[None] / n, info.weights)
        centres.append(measured.cohort(instance).evaluate(at_mean).loss[0] - info.reference.optimum)
    # The mean of n trials still carries 1/n of the scatter.
    variance = np.clip((errors.mean() - np.mean(centres)) * n / (n - 1), 0, errors.mean())
    return ErrorParts(bias=errors.mean() - variance, variance=variance)
