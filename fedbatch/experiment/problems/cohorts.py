"""Building a problem's clients, or a node's share of them."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from clients.cohorts.cohort import Cohort
from clients.data.drawing import Batches
from clients.objectives._keys import Federation, NoClients
from clients.support.files import require_unchanged
from clients.support.noise import Noise
from fedbatch.scenario.problem import Problem

if TYPE_CHECKING:  # SciPy comes with it, and a deployed node imports anew for each message
    from fedbatch.experiment.problems.client_rows import Loaded


def build_cohort(problem: Problem, part: int = 0, parts: int = 1) -> Cohort | None:
    """Return the clients that node `part` of `parts` hosts, if it hosts any."""
    try:
        return problem.objective.build(_federation(problem, part, parts, None))
    except NoClients:
        return None


def whole_cohort(problem: Problem, loaded: "Loaded | None" = None) -> Cohort:
    """Return all the clients. Their rows are read, unless they are `loaded` already."""
    return problem.objective.build(_federation(problem, 0, 1, loaded))


def verified_cohort(problem: Problem, digests: Mapping[str, str]) -> Cohort:
    """Return all the clients, built from the very files that have these digests."""
    cohort = whole_cohort(problem)
    require_unchanged(digests)
    return cohort


def _federation(problem: Problem, part: int, parts: int, loaded: "Loaded | None") -> Federation:
    size = problem.batch_size
    federation = Federation(
        M=len(problem.site_files)
        if problem.agreed
        else (problem.M or 0) * (not problem.leaves_out),
        part=part,
        parts=parts,
        heterogeneity=problem.heterogeneity,
        seed=problem.problem_seed or 0,
        noise=Noise(**problem.noise.model_dump(), fast=problem.sampling == "fast"),
        batches=None if size == "full" else Batches(size, problem.is_shuffled),
        population=problem.population,
        shares_rows=problem.shares_rows,
        validation=problem.data.validation_share if problem.data is not None else 0.0,
    )
    if not problem.reads_rows:
        return federation
    from fedbatch.experiment.problems.client_rows import with_rows

    return with_rows(federation, problem, loaded)
