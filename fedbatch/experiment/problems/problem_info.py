"""What is known about a problem before its first round."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from clients.cohorts.cohort import Cohort, Reference
from clients.cohorts.differences import Differences, client_differences
from clients.data.preparation import Preparation
from clients.data.survey import Survey
from clients.protocol.replies import Description
from clients.support.arrays import Floats
from clients.support.errors import DataError, listed
from clients.support.files import digest, require_unchanged
from clients.support.user_code import digests_with_dependencies
from fedbatch.experiment.cells import client_weights
from fedbatch.experiment.problems.client_rows import Loaded
from fedbatch.experiment.problems.cohorts import whole_cohort
from fedbatch.experiment.problems.overlap import require_held_out
from fedbatch.experiment.problems.partitions import partition
from fedbatch.experiment.problems.surveys import agree, notes_of, survey_of
from fedbatch.metrics.metric import LOSS, TEST_LOSS, Metric
from fedbatch.scenario.problem import Problem


class Weighting(NamedTuple):
    """How clients count in the objective, which is the honest ones'."""

    by: str
    faulty: int = 0


@dataclass(frozen=True)
class ProblemInfo:
    problem: Problem
    digests: dict[str, str]
    description: Description
    weights: Floats
    preparation: Preparation | None
    client_names: list[str]
    notes: list[str]
    """The notes on what was read from each data file."""
    agreed_notes: list[str]
    """The notes on what the files decided together."""
    site_column: str = ""
    """A column of text that has one value in each site's file, and another in every other."""
    reference: Reference = field(default_factory=Reference)
    """The optimum and the like. Only a holder of all clients knows it, and their `differences`."""
    differences: Differences = field(default_factory=lambda: Differences())
    cohort: Cohort | None = field(default=None, repr=False, compare=False)
    """The clients that it was learned from, where preparing their rows again would take a while."""

    @property
    def M(self) -> int:
        return len(self.weights)

    @property
    def dim(self) -> int:
        return len(self.description.start)

    @property
    def names_or_numbers(self) -> list[str]:
        return self.client_names or list(map(str, range(self.M)))

    @property
    def has_validation_rows(self) -> bool:
        rows = self.description.held_out.get("validation")
        return rows is not None and bool(rows[self.weights > 0].any())

    def least(self, metric: Metric) -> float | None:
        """Return the metric's least value on this problem, if it is known."""
        return {LOSS: self.reference.optimum, TEST_LOSS: self.reference.risk}.get(metric)

    @property
    def warnings(self) -> list[str]:
        return [*(self.preparation.warnings if self.preparation else []), *self.reference.warnings]


def settle(
    problem: Problem, surveys: list[Survey], summed: Survey | None = None
) -> tuple[Problem, Preparation | None]:
    """Return the preparation that the surveys give, and the problem with it if sites must be told."""
    prepared = agree(problem, surveys, summed) if surveys else None
    if prepared and problem.site_files:
        for_sites = replace(prepared, warnings=[])  # those tell of single sites' rows
        problem = problem.model_copy(update={"agreed": for_sites.text})
    return problem, prepared


def problem_info(
    problem: Problem,
    prepared: Preparation | None,
    weighting: Weighting,
    digests: dict[str, str],
    surveys: list[Survey],
    description: Description,
) -> ProblemInfo:
    """Return what is known of a settled problem from what its clients say of themselves."""
    names = [name for each in surveys for name in each.clients]
    weights = client_weights(description, *weighting)
    return ProblemInfo(
        problem,
        digests,
        description,
        weights,
        prepared,
        names if len(names) == len(weights) else [],
        [each.note for each in surveys],
        notes_of(surveys, prepared) if prepared else [],
        next(filter(partial(_names_sites, surveys), surveys[0].categories), "")
        if surveys[1:]
        else "",
    )


def _names_sites(surveys: list[Survey], column: str) -> bool:
    values = {tuple(each.categories.get(column, ())) for each in surveys}
    return len(values) == len(surveys) and all(len(own) == 1 for own in values)


def learn_problem(problem: Problem, weighting: Weighting) -> ProblemInfo:
    """Return what is known of a problem, its optimum included, by building all its clients here."""
    digests = {path: digest(path, key) for path, key in problem.files.items()}
    parts = []
    if problem.reads_rows:
        files = range(len(problem.rows.paths) or 1)
        parts = [partition(problem, file) for file in files]
        require_held_out(problem, parts, files)
    surveys = [survey_of(problem, part) for part in parts]
    problem, prepared = settle(problem, surveys)
    try:
        cohort = whole_cohort(problem, Loaded(parts, prepared) if prepared else None)
    except DataError as error:
        if not (error.key == "objective.model" and prepared and prepared.left_out):
            raise
        left_out = listed(map(repr, prepared.left_out))
        cure = f"The inputs lack {left_out}. To pass every column, set data.features: all."
        raise DataError(f"{str(error).rstrip('.')}. {cure}", error.key) from None
    require_unchanged(digests)
    digests |= digests_with_dependencies(digests)
    info = problem_info(problem, prepared, weighting, digests, surveys, cohort.describe())
    reference = cohort.reference(info.weights)
    alike = problem.population or problem.shares_rows
    differences = client_differences(cohort, info.weights, None if alike else reference.minimizer)
    kept = cohort if parts and not problem.objective.traits.is_expensive else None
    return replace(info, reference=reference, differences=differences, cohort=kept)
