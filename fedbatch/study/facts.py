"""What the process that starts a run can learn about a problem by holding all of its clients."""

from dataclasses import asdict, dataclass
from typing import Any

from clients.arrays import Floats
from clients.cohort import Reference
from clients.differences import client_differences
from clients.requests import Reply
from fedbatch.scenario.problem import Problem
from fedbatch.study.cells import client_weights
from fedbatch.study.cohorts import preparation, whole_cohort


@dataclass(frozen=True)
class Facts:
    description: Reply
    weights: Floats
    reference: Reference
    preprocessing: dict[str, Any]
    differences: dict[str, Any]

    @property
    def M(self) -> int:
        return len(self.weights)

    @property
    def dim(self) -> int:
        return len(self.description["start"])


def learn_facts(problem: Problem, weighting: str) -> Facts:
    cohort = whole_cohort(problem)
    description = cohort.describe()
    weights = client_weights(description, weighting)
    prepared = preparation(problem)
    preprocessing = {k: v for k, v in asdict(prepared).items() if v is not None} if prepared else {}
    reference = cohort.reference(weights)
    alike = problem.population or (problem.data and problem.data.split.kind == "shared")
    differences = {} if alike else client_differences(cohort, weights, reference.minimizer)
    return Facts(description, weights, reference, preprocessing, differences)
