"""Building a problem's clients, or a node's share of them."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from clients.cohort import Cohort
from clients.data.files import DataError, require_unchanged
from clients.noise import Noise
from fedbatch.scenario.data import Sphere
from fedbatch.scenario.problem import Linear, NonConvex, PluginObjective, Problem, Quadratic, Torch
from fedbatch.study.memory import require_memory

if TYPE_CHECKING:
    from clients.data.preparation import Preparation
    from clients.holding import Holdings

# Objectives are imported where they are used: a deployed node imports anew for each message.


class _NoClients(Exception):
    """There are too few clients to give this node one."""


def hosted(M: int, part: int, parts: int) -> range:
    return range(-(-M * part // parts), -(-M * (part + 1) // parts))


def build_cohort(problem: Problem, part: int = 0, parts: int = 1) -> Cohort | None:
    """The clients that node `part` of `parts` hosts, if any."""
    try:
        return _BUILDERS[type(problem.objective)](_Builder(problem, part, parts), problem.objective)
    except _NoClients:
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


class _Builder:
    def __init__(self, problem: Problem, part: int, parts: int) -> None:
        self.problem, self.part, self.parts = problem, part, parts
        self.M, self.stream = problem.M or 0, f"{problem.problem_seed}/problem"
        self.noise = Noise(**problem.noise.model_dump(), fast=problem.sampling == "fast")
        self.batch_size = None if problem.batch_size == "full" else problem.batch_size

    @property
    def ids(self) -> range:
        if not (ids := hosted(self.M, self.part, self.parts)):
            raise _NoClients
        return ids

    def family(self, objective: Quadratic | NonConvex) -> dict[str, Any]:
        level = self.problem.heterogeneity
        spread = {"curvature": level * objective.curvature, "shift": level * objective.shift}
        return {"M": self.M, "aligned": objective.aligned, "stream": self.stream, **spread}

    def quadratic(self, objective: Quadratic) -> Cohort:
        from clients.data.quadratics import read_quadratics
        from clients.quadratic import QuadraticCohort, QuadraticFamily

        if objective.file:
            A, b = read_quadratics(Path(objective.file))
            if self.M not in (0, len(b)):
                raise DataError(f"is {self.M}, but {objective.file} holds {len(b)} clients", "M")
            self.M = len(b)
            return QuadraticCohort(self.ids, self.noise, A, b, np.zeros(b.shape[1]))
        matrices = f"{self.M:,} matrices of dimension {objective.dim:,}"
        require_memory(4 * 8 * self.M * objective.dim**2, matrices, "objective.dim")
        spectrum = np.linspace(objective.mu, objective.L, objective.dim)
        return QuadraticFamily(self.ids, self.noise, spectrum=spectrum, **self.family(objective))

    def nonconvex(self, objective: NonConvex) -> Cohort:
        from clients.nonconvex import NonConvexFamily

        require_memory(48 * self.M * objective.dim, f"{self.M:,} clients", "objective.dim")
        return NonConvexFamily(
            self.ids, self.noise, kind=objective.kind, dim=objective.dim, **self.family(objective)
        )

    def plugin(self, objective: PluginObjective) -> Cohort:
        from clients import plugins

        given = {
            "M": self.M,
            "heterogeneity": self.problem.heterogeneity,
            "seed": self.problem.problem_seed,
        }
        made = plugins.create(
            objective.kind, plugins.Objective, objective.model_extra or {}, **given
        )
        return plugins.PluginCohort(self.ids, self.noise, made)

    def holdings(self) -> tuple["Holdings", "Preparation"]:
        from clients.data.preparation import Preparation
        from fedbatch.study import datasets

        problem = self.problem
        if problem.agreed:  # a site reads its own files and no others
            self.M, prepared = len(problem.site_files), Preparation.from_text(problem.agreed)
            parts = [datasets.deal(problem, file) for file in self.ids]
        else:
            parts = [datasets.deal(problem)]
            self.M = self.M or len(parts[0].hands)
            prepared = datasets.agree(problem, [datasets.survey_of(problem, parts[0])])
        return datasets.holdings_of(problem, parts, prepared, self.ids, self.M), prepared

    def linear(self, objective: Linear) -> Cohort:
        from clients.linear import LinearCohort
        from clients.losses import Loss
        from clients.softmax import SoftmaxCohort

        if self.problem.population:
            return self.population(objective)
        holdings, _ = self.holdings()
        if objective.kind == "softmax":
            return SoftmaxCohort(self.ids, self.noise, holdings, objective.l2, self.batch_size)
        loss = Loss(objective.kind, objective.tau)
        return LinearCohort(self.ids, self.noise, holdings, loss, objective.l2, self.batch_size)

    def population(self, objective: Linear) -> Cohort:
        from clients.data.populations import Population, sphere_population
        from clients.losses import Loss
        from clients.population import PopulationCohort
        from fedbatch.study import datasets

        problem, drawn = self.problem, self.problem.population
        assert problem.data and drawn
        if isinstance(drawn, Sphere):
            require_memory(
                32 * 40 * drawn.n * drawn.dim, "a block of training sets", "data.population.n"
            )
            population = sphere_population(
                drawn.dim, drawn.noise, objective.intercept, objective.kind, self.stream
            )
        else:
            pool = datasets.deal(problem)
            prepared = datasets.agree(problem, [datasets.survey_of(problem, pool)])
            population = Population(
                prepared.features(pool.training), prepared.targets(pool.training)
            )
        level = None if problem.data.split.kind == "shared" else problem.heterogeneity
        if level is not None and drawn.n < self.M:
            raise DataError(f"{self.M} clients are more than a training set's {drawn.n} rows", "M")
        loss = Loss(objective.kind, objective.tau)
        return PopulationCohort(
            self.ids,
            self.noise,
            population,
            loss,
            objective.l2,
            self.batch_size,
            n=drawn.n,
            M=self.M,
            heterogeneity=level,
        )

    def torch(self, objective: Torch) -> Cohort:
        require_torch()
        from clients.neural.building import torch_cohort

        holdings, prepared = (None, None) if objective.datasets else self.holdings()
        keys: Any = objective.model_dump(exclude={"kind", "classify"}) | {
            "M": self.M,
            "stream": self.stream,
        }
        image = prepared.shape if prepared else ()
        return torch_cohort(
            self.ids, self.noise, holdings, image, batch_size=self.batch_size, **keys
        )


def require_torch() -> None:
    try:
        import torch  # noqa: F401
    except ImportError:
        cure = "Install it with `pip install torch`, or in containers, set EXTRAS=torch."
        raise DataError(f"needs torch, which is not installed. {cure}", "objective") from None


_BUILDERS: dict[type, Callable[[_Builder, Any], Cohort]] = {
    Quadratic: _Builder.quadratic,
    NonConvex: _Builder.nonconvex,
    Linear: _Builder.linear,
    Torch: _Builder.torch,
    PluginObjective: _Builder.plugin,
}
