"""The noise that keeps each row private, in each instance of a run."""

import numpy as np

from clients.support.sections import KeyFault
from fedbatch.experiment.cells import RunSpec
from fedbatch.experiment.problems.problem_info import ProblemInfo
from fedbatch.scenario.problem import Problem
from strategies.algorithm import Algorithm
from strategies.minibatch import Minibatch
from strategies.privacy.rows import Draws


def with_row_noise(specs: list[RunSpec], infos: list[ProblemInfo]) -> list[RunSpec]:
    """Return the specs with their clients' noise. A `KeyFault` refuses a run in which ε would not hold."""
    algorithm, problem = specs[0].algorithm(), specs[0].problem
    if not (privacy := algorithm.row_privacy):
        return specs
    if fault := _obstacle(problem):
        raise KeyFault("privacy", f"for each row {fault}")
    if type(algorithm).allot not in (Algorithm.allot, Minibatch.allot):
        raise KeyFault("privacy", "for each row needs each client's samples to be known beforehand")
    instances = []
    for spec, described in zip(specs, (info.description for info in infos), strict=True):
        rows, counts = described.rows, spec.counts(described)
        rates = np.ones(len(rows)) if problem.batch_size == "full" else problem.batch_size / rows
        counts = np.full(len(rows), spec.H) if counts is None else counts
        final = algorithm.personal.final_samples
        instances.append(Draws(rates, counts, spec.K, *algorithm.gradients_a_turn, final))
    found = privacy.calibrated(instances, max(info.description.rows.max() for info in infos))
    return [
        spec.model_copy(update={"row_noise": own}) for spec, own in zip(specs, found, strict=True)
    ]


def _obstacle(problem: Problem) -> str | None:
    if not problem.has_rows or problem.population:
        return "needs clients that hold rows of data"
    if problem.shares_rows:
        return "needs each row to be one client's, and under `split: shared` all have it"
    if problem.is_shuffled:
        return (
            "draws Poisson batches, for which alone its accounting holds. Remove `order: shuffled`"
        )
    return None
