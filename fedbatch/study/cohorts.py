"""Building a problem's clients, or a node's share of them."""

import hashlib
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from clients.cohort import Cohort
from clients.data.files import DataError
from clients.noise import Noise
from fedbatch.scenario.problem import MAX_DIM, Data, Linear, NonConvex, Problem, Quadratic, Sphere
from fedbatch.study.memory import require_memory

if TYPE_CHECKING:
    from clients.data.preparation import Preparation

# Objectives are imported where they are used: a deployed node imports anew for each message.


def digest(path: str) -> str:
    """Of a file's content."""
    try:
        if not Path(path).is_file():
            raise DataError(f"no such file: {path}")
        with Path(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror}") from None


def build_cohort(problem: Problem, part: int = 0, parts: int = 1) -> Cohort | None:
    """The clients that node `part` of `parts` hosts. None if there are too few to give it one."""
    noise = Noise(**problem.noise.model_dump(), fast=problem.sampling == "fast")
    if isinstance(problem.objective, Quadratic):
        return _quadratic(problem, problem.objective, noise, part, parts)
    if isinstance(problem.objective, NonConvex):
        return _nonconvex(problem, problem.objective, noise, part, parts)
    if problem.population:
        return _population(problem, problem.objective, noise, part, parts)
    return _linear(problem, problem.objective, noise, part, parts)


def whole_cohort(problem: Problem) -> Cohort:
    cohort = build_cohort(problem)
    assert cohort is not None
    return cohort


def preparation(problem: Problem) -> "Preparation | None":
    from clients.data.preparation import Preparation

    if not (problem.data and isinstance(problem.objective, Linear)) or isinstance(
        problem.population, Sphere
    ):
        return None
    return Preparation.fit(
        *_rows(problem.data),
        standardize=problem.data.standardize,
        intercept=problem.objective.intercept,
        binary=problem.objective.kind == "logistic",
    )


def _hosted(M: int, part: int, parts: int) -> range:
    return range(-(-M * part // parts), -(-M * (part + 1) // parts))


def _quadratic(
    problem: Problem, objective: Quadratic, noise: Noise, part: int, parts: int
) -> Cohort | None:
    from clients.data.quadratics import read_quadratics
    from clients.quadratic import QuadraticCohort, QuadraticFamily

    if objective.file:
        A, b = read_quadratics(Path(objective.file))
        if problem.M not in (None, len(b)):
            raise DataError(f"is {problem.M}, but {objective.file} holds {len(b)} clients", "M")
        ids = _hosted(len(b), part, parts)
        return QuadraticCohort(ids, noise, A, b, np.zeros(b.shape[1])) if ids else None
    assert problem.M
    matrices = f"{problem.M:,} matrices of dimension {objective.dim:,}"
    require_memory(4 * 8 * problem.M * objective.dim**2, matrices, "objective.dim")
    if not (ids := _hosted(problem.M, part, parts)):
        return None
    spectrum = np.linspace(objective.mu, objective.L, objective.dim)
    return QuadraticFamily(ids, noise, spectrum=spectrum, **_family(problem, objective))


def _nonconvex(
    problem: Problem, objective: NonConvex, noise: Noise, part: int, parts: int
) -> Cohort | None:
    from clients.nonconvex import NonConvexFamily

    assert problem.M
    require_memory(48 * problem.M * objective.dim, f"{problem.M:,} clients", "objective.dim")
    if not (ids := _hosted(problem.M, part, parts)):
        return None
    return NonConvexFamily(
        ids, noise, kind=objective.kind, dim=objective.dim, **_family(problem, objective)
    )


def _family(problem: Problem, objective: Quadratic | NonConvex) -> dict[str, Any]:
    return {
        "M": problem.M,
        "curvature": problem.heterogeneity * objective.curvature,
        "shift": problem.heterogeneity * objective.shift,
        "aligned": objective.aligned,
        "stream": f"{problem.problem_seed}/problem",
    }


def _population(
    problem: Problem, objective: Linear, noise: Noise, part: int, parts: int
) -> Cohort | None:
    from clients.data.populations import Population, sphere_population
    from clients.losses import Loss
    from clients.population import PopulationCohort

    M, data, drawn, stream = (
        problem.M,
        problem.data,
        problem.population,
        f"{problem.problem_seed}/problem",
    )
    assert M and data and drawn
    if isinstance(drawn, Sphere):
        require_memory(
            32 * 40 * drawn.n * drawn.dim, "a block of training sets", "data.population.n"
        )
        population = sphere_population(
            drawn.dim, drawn.noise, objective.intercept, objective.kind, stream
        )
    else:
        prepared, (features, targets) = preparation(problem), _rows(data)
        assert prepared
        population = Population(prepared.features(features), prepared.targets(targets))
    shared = data.split.kind == "shared"
    if drawn.n < M and not shared:
        raise DataError(f"{M} clients are more than a training set's {drawn.n} rows", "M")
    if not (ids := _hosted(M, part, parts)):
        return None
    return PopulationCohort(
        ids,
        noise,
        population,
        Loss(objective.kind, objective.tau),
        objective.l2,
        None if problem.batch_size == "full" else problem.batch_size,
        n=drawn.n,
        M=M,
        heterogeneity=None if shared else problem.heterogeneity,
    )


def _linear(
    problem: Problem, objective: Linear, noise: Noise, part: int, parts: int
) -> Cohort | None:
    from clients.data import splits
    from clients.linear import LinearCohort
    from clients.losses import Loss

    prepared = preparation(problem)
    assert problem.M and problem.data and prepared
    raw_features, raw_targets = _rows(problem.data)
    features, targets = prepared.features(raw_features), prepared.targets(raw_targets)
    if not (ids := _hosted(problem.M, part, parts)):
        return None
    if problem.data.split.kind == "shared":
        shards = splits.shared(features, targets, ids)
    elif len(targets) < problem.M:
        raise DataError(f"{problem.M} clients are more than the data's {len(targets)} rows", "M")
    else:
        stream = f"{problem.problem_seed}/problem"
        hands = splits.mixed_hands(targets, problem.M, problem.heterogeneity, stream)
        shards = splits.dealt(features, targets, hands[ids.start : ids.stop])
    batch_size = None if problem.batch_size == "full" else problem.batch_size
    loss = Loss(objective.kind, objective.tau)
    return LinearCohort(ids, noise, shards, loss, objective.l2, batch_size)


def _rows(data: Data) -> tuple[Any, Any]:
    if data.path:
        return _read(data.path, digest(data.path))
    from sklearn import datasets

    return getattr(datasets, f"load_{data.name}")(return_X_y=True)


@lru_cache(maxsize=2)
def _read(path: str, content: str) -> tuple[Any, Any]:
    """`content` keys the cache, so that an edited file is read again."""
    from clients.data.libsvm import read_libsvm

    features, targets = read_libsvm(Path(path))
    if features.shape[1] > MAX_DIM:
        raise DataError(f"{path} has {features.shape[1]:,} features; the limit is {MAX_DIM:,}")
    return features, targets
