"""The cells of a point's baselines."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from clients.support.errors import DataError
from fedbatch.experiment.cells import Cell, RunSpec
from fedbatch.experiment.metric_choice import with_rows_aside
from fedbatch.experiment.planned import PlannedCell, planned_cell
from fedbatch.experiment.probes_alone import probes_of
from fedbatch.experiment.problems.partitions import partition
from fedbatch.experiment.problems.problem_info import ProblemInfo
from fedbatch.metrics.metric import LOSS, TEST_LOSS, Metric
from fedbatch.scenario.baselines import Baseline
from fedbatch.scenario.methods import Method
from fedbatch.scenario.problem import Problem
from fedbatch.scenario.schema import Scenario
from fedbatch.scenario.sweep import Point
from fedbatch.scenario.work import EvenWork
from strategies.schedulers.availability import Always

_MOST_ALONE, _MOST_NUMBERS_ALONE = 2000, 1_000_000
"""The most clients, and the most numbers in all their models, for which `alone` runs unasked."""

_MOST_ROUNDS = 100
"""The most rounds of a baseline whose rounds only say when it is measured."""

Learn = Callable[[Problem], ProblemInfo]


def with_affordable_baselines(point: Point, info: ProblemInfo) -> Point:
    """Return the point without `alone` among its default baselines, if that would dwarf the strategies."""
    scenario = point.scenario
    is_large = info.M > _MOST_ALONE or info.M * info.dim > _MOST_NUMBERS_ALONE
    if scenario.baselines is None and scenario.chosen_baselines and is_large:
        return point.with_key("baselines", ["pooled"])
    return point


def plan_baselines(point: Point, strategies: list[PlannedCell], learn: Learn) -> list[PlannedCell]:
    """Return a cell for each baseline, given the point's strategies."""
    scenario, infos, planned = strategies[0].scenario, strategies[0].infos, []
    if not scenario.chosen_baselines:
        return []
    in_rounds = _in_rounds(strategies)
    for index, baseline in enumerate(scenario.chosen_baselines):
        label = baseline.label or baseline.kind
        label += " (baseline)" * (label in scenario.labels)
        method, own = _as_strategy(baseline.beside(scenario.strategies), in_rounds)
        cell = planned_cell(point, ("baselines", index), method, own, infos)
        metric = (baseline.kind == "alone" and _judged_by(strategies[0])) or cell.metric
        if cell.search and metric.is_held_out and not cell.tuned_for.is_held_out:
            cell = _tuned_on_rows_aside(cell, metric, point, infos, learn)
        if cell.spec.kind == "pooled":
            cell = _on_all_rows(cell, scenario, infos[0])
        is_global = scenario.weights == "size" and not scenario.faulty
        has_own_loss = strategies[0].has_own_loss or not is_global or baseline.kind == "alone"
        planned.append(
            PlannedCell(
                label, point.values, scenario, method, infos, cell, has_own_loss, baseline.kind
            )
        )
    return planned


def judging_clients(cells: list[PlannedCell]) -> list[PlannedCell]:
    """Return a point's cells, set to record what tells each client's gain over training alone."""
    metric = _judged_by(cells[0])
    if not (metric and any(each.baseline == "alone" for each in cells)):
        return cells

    def judged(each: PlannedCell) -> PlannedCell:
        keys = {"judged_by": metric, "probes": probes_of(each) if each.baseline == "alone" else []}
        return replace(each, cell=each.cell.model_copy(update=keys))

    return list(map(judged, cells))


def _judged_by(strategy: PlannedCell) -> Metric | None:
    """Return the metric of each client's verdict, if the clients have test rows of their own."""
    info, metric = strategy.info, strategy.metric
    if not ("test" in info.description.held_out and info.problem.tests_own_rows):
        return None
    return metric if metric.rows == "test" and metric.is_by_client else TEST_LOSS


def _in_rounds(strategies: list[PlannedCell]) -> Scenario:
    """Return the scenario without a clock that decides anything, for the baselines.

    Where the strategies' samples differ, it has as many as any of them may draw.
    """
    scenario = strategies[0].scenario
    keys: dict[str, Any] = {"availability": Always()}
    if scenario.is_tuned:  # as its stored form will say, though less may be random for a baseline
        keys["tune"] = scenario.tune.model_copy(update={"trials": scenario.tuning_trials})
    if scenario.seconds or any(each.method.sets_samples for each in strategies):
        samples = max(map(_most_samples, strategies))
        K = min(max(each.cell.spec.K for each in strategies), _MOST_ROUNDS, samples)
        keys |= {"H": -(-samples // K), "K": K, "T": None, "seconds": None, "cost": None}
        if listed := scenario.work.listed:
            keys |= {"H": None, "K": -(-samples * len(listed) // sum(listed))}
    return scenario.model_copy(update=keys)


def _most_samples(strategy: PlannedCell) -> int:
    """Return the most samples that a client at work draws, on average, at any split that tuning may try."""
    search, name = strategy.cell.search, strategy.method.tuned_turn_key
    axes = [axis for axis in search.axes if axis.name == name] if search else []
    tried = [
        {axis.name: axis.value(place)} for axis in axes for place in np.linspace(*axis.ends, 5)
    ]
    specs = (strategy.with_values(values).cell.spec for values in [{}, *tried])
    return max(
        math.ceil(each.H * each.K * each.turns_a_round / each.participants) for each in specs
    )


def _as_strategy(baseline: Baseline, scenario: Scenario) -> tuple[Method, Scenario]:
    """Return the method that runs a baseline, and its scenario. No one waits for a server's call."""
    keys: dict[str, Any] = {"dropout": 0.0, "client_sampling": "proportional"}
    if baseline.kind == "alone" and scenario.metric.needs_one_model:
        keys["tune"] = scenario.tune.model_copy(update={"metric": LOSS.name})
    if baseline.kind == "pooled" and (scenario.population or not scenario.reads_rows):
        # No rows can be put together, so each step takes one sample of every client instead.
        given = baseline.model_dump(exclude_unset=True) | {"kind": "minibatch", "sync_every": 1}
        H, K = scenario.budget
        keys |= {"work": EvenWork(), "H": H, "K": K, "T": None}
        return Method.model_validate(given), scenario.model_copy(update=keys)
    return baseline, scenario.model_copy(update=keys | {"participation": 1.0})


def _on_all_rows(cell: Cell, scenario: Scenario, info: ProblemInfo) -> Cell:
    """Return the cell on problems in which a sample is as large as one of each client's together."""
    counts, H = cell.spec.counts(info.description), cell.spec.H
    share = 1 if counts is None else counts.mean() / H
    batches = max(round(share * scenario.participants(info.M)), 1)

    def pooled(spec: RunSpec) -> RunSpec:
        keys = {
            "problem": spec.problem.with_rows_pooled(batches),
            "participants": 1,
            "work": EvenWork(),
        }
        return spec.model_copy(update=keys)

    return cell.with_specs(pooled)


def _tuned_on_rows_aside(
    cell: Cell, metric: Metric, point: Point, infos: list[ProblemInfo], learn: Learn
) -> Cell:
    """Return the cell with validation rows for its tuning alone, if the clients can spare them.

    No strategy needs any here, so all the final runs keep every training row. The features stay as
    they were agreed: a second survey would differ from the first by a site's few validation rows.
    """
    if infos[0].has_validation_rows:
        return cell.model_copy(update={"tuned_for": metric.on("validation")})
    aside = with_rows_aside(point).scenario
    problems = [
        aside.instance(number).model_copy(update={"agreed": info.problem.agreed})
        for number, info in enumerate(infos)
    ]
    if not all(map(partial(_spares_rows, learn=learn), problems, infos)):
        return cell
    specs = [
        spec.model_copy(update={"problem": own})
        for spec, own in zip(cell.specs, problems, strict=True)
    ]
    return cell.model_copy(update={"specs_to_tune": specs, "tuned_for": metric.on("validation")})


def _spares_rows(problem: Problem, info: ProblemInfo, learn: Learn) -> bool:
    if problem.site_files or not problem.reads_rows:  # only the clients can tell
        return learn(problem).has_validation_rows
    try:
        rows = partition(problem).held_out["validation"].indices
    except DataError:
        return False
    return any(len(own) and weight for own, weight in zip(rows, info.weights, strict=False))
