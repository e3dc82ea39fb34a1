"""Linear models on rows of data. The cohorts are imported on use, as SciPy is slow to load."""

from typing import TYPE_CHECKING, Literal, Self

from pydantic import model_validator

from clients.cohorts.cohort import Cohort
from clients.data.population_keys import PopulationKeys
from clients.kernels.losses import Loss
from clients.objectives._keys import Federation, ObjectiveKeys, SavedModel, Traits, Workload
from clients.support.arrays import Floats
from clients.support.errors import DataError
from clients.support.key_types import NonNegative, Positive

if TYPE_CHECKING:
    from clients.data.rows import Rows


class Linear(ObjectiveKeys):
    kind: Literal["least_squares", "logistic", "huber", "robust", "softmax"]
    l2: NonNegative = 0.0
    intercept: bool = True
    tau: Positive = 1.0

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.refuse(self.idle_keys, f"on {self.kind}")
        return self

    def build(self, federation: Federation) -> Cohort:
        from clients.objectives.linear.cohort import LinearCohort
        from clients.objectives.linear.softmax import SoftmaxCohort

        ids, noise, batches = federation.ids, federation.noise, federation.batches
        if federation.population:
            return self._on_population(federation, federation.population)
        assert federation.data
        cohort = (
            SoftmaxCohort(ids, noise, federation.data, self.l2, batches)
            if self.kind == "softmax"
            else LinearCohort(
                ids, noise, federation.data, Loss(self.kind, self.tau), self.l2, batches
            )
        )
        cohort.has_intercept = self.intercept
        return cohort

    def _on_population(self, federation: Federation, keys: PopulationKeys) -> Cohort:
        from clients.data.populations import Population
        from clients.objectives.linear.population import PopulationCohort

        M, pool = federation.M, federation.data
        if not federation.shares_rows and keys.n < M:
            raise DataError(f"{M} clients are more than a training set's {keys.n} rows", "M")
        return PopulationCohort(
            federation.ids,
            federation.noise,
            Population(pool.training.features, pool.training.targets)
            if pool
            else keys.generate(self.intercept, self.kind, federation.stream),
            Loss(self.kind, self.tau),
            self.l2,
            federation.batches,
            n=keys.n,
            M=M,
            heterogeneity=None if federation.shares_rows else federation.heterogeneity,
        )

    def nanoseconds(self, work: Workload) -> float:
        return work.dim / 2 + work.H * work.rows * (12 + min(work.dim, 100) / 6)

    def outputs(self, model: SavedModel, rows: "Rows") -> Floats:
        assert model.preparation
        return model.preparation.features(rows) @ model.x.reshape(model.preparation.width, -1)

    @property
    def idle_keys(self) -> set[str]:
        return set() if self.kind == "huber" else {"tau"}

    @property
    def traits(self) -> Traits:
        return Traits(
            uses_rows=True,
            classifies=self.kind in ("logistic", "softmax"),
            most_classes=2 if self.kind == "logistic" else None,
            has_intercept=self.intercept,
            standardizing=self.intercept or "scale",  # centring would move a model off the origin
            takes_population=self.kind != "softmax",
            has_known_optimum=self.kind != "robust",
            is_quadratic=self.kind == "least_squares",
            is_convex=self.kind != "robust",
            is_linear=True,
            ridge=self.l2,
        )
