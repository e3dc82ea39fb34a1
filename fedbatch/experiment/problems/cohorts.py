"""Building a problem's clients, or a node's share of them."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

from clients.cohorts.cohort import Cohort
from clients.data.drawing import Batches
from clients.objectives._keys import Federation, NoClients
from clients.support.files import require_unchanged
from clients.support.memory import require_memory
from clients.support.noise import Noise
from fedbatch.scenario.data import Sphere
from fedbatch.scenario.problem import Problem

if TYPE_CHECKING:  # SciPy comes with these, and a deployed node imports anew for each message
    from clients.data.client_data import ClientData
    from clients.data.populations import Population
    from clients.data.preparation import Preparation


def build_cohort(problem: Problem, part: int = 0, parts: int = 1) -> Cohort | None:
    """Return the clients that node `part` of `parts` hosts, if it hosts any."""
    size = problem.batch_size
    federation = Federation(
        M=problem.M or 0,
        part=part,
        parts=parts,
        heterogeneity=problem.heterogeneity,
        seed=problem.problem_seed or 0,
        noise=Noise(**problem.noise.model_dump(), fast=problem.sampling == "fast"),
        batches=None if size == "full" else Batches(size, problem.is_shuffled),
        load_rows=partial(_rows, problem),
        training_set=problem.population.n if problem.population else None,
        shares_rows=bool(problem.data and problem.data.split.kind == "shared"),
        validation=problem.data.validation_share if problem.data is not None else 0.0,
        load_population=partial(_population, problem),
    )
    try:
        return problem.objective.build(federation)
    except NoClients:
        return None


def whole_cohort(problem: Problem) -> Cohort:
    cohort = build_cohort(problem)
    assert cohort is not None
    return cohort


def verified_cohort(problem: Problem, digests: Mapping[str, str]) -> Cohort:
    """Return all the clients, built from the very files that have these digests."""
    cohort = whole_cohort(problem)
    require_unchanged(digests)
    return cohort


def _rows(problem: Problem, federation: Federation) -> tuple["ClientData", "Preparation"]:
    from clients.data.preparation import Preparation
    from fedbatch.experiment.problems import surveys
    from fedbatch.experiment.problems.client_rows import client_data_of
    from fedbatch.experiment.problems.partitions import partition

    if problem.agreed:  # a site reads its own files and no others
        federation.M, prepared = len(problem.site_files), Preparation.from_text(problem.agreed)
        parts = [partition(problem, file) for file in federation.ids]
    else:
        parts = [partition(problem)]
        federation.M = federation.M or len(parts[0].training.indices)
        prepared = surveys.agree(problem, [surveys.survey_of(problem, parts[0])])
    return client_data_of(problem, parts, prepared, federation.ids, federation.M), prepared


def _population(problem: Problem) -> "Population":
    from clients.data.populations import Population, sphere_population
    from fedbatch.experiment.problems import surveys
    from fedbatch.experiment.problems.partitions import partition

    if isinstance(drawn := problem.population, Sphere):
        require_memory(
            32 * 40 * drawn.n * drawn.dim, "a block of training sets", "data.population.n"
        )
        objective = problem.objective
        return sphere_population(
            drawn.dim, drawn.noise, objective.has_intercept, objective.kind, problem.stream
        )
    pool = partition(problem)
    prepared, rows = surveys.agree(problem, [surveys.survey_of(problem, pool)]), pool.training.rows
    return Population(prepared.features(rows), prepared.targets(rows))
