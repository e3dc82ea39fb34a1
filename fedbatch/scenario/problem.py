"""The scenario keys that define the clients."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from fedbatch.scenario.sections import (
    Count,
    KeyFault,
    NonNegative,
    Positive,
    Section,
    Seed,
    either,
    one_kind_of,
    word,
)

MAX_CLIENTS = 1_000_000
MAX_DIM = 10_000_000
MAX_TRAINING_SET = 1_000_000
BUNDLED_DATA = ("breast_cancer", "diabetes", "digits", "iris", "wine")


class Quadratic(Section):
    kind: Literal["quadratic"]
    dim: Annotated[int, Field(ge=1, le=MAX_DIM)] = 20
    mu: Positive = 0.1
    L: Positive = 1.0
    curvature: NonNegative = 0.9
    shift: NonNegative = 1.0
    aligned: bool = False
    file: str | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.file:
            self.refuse(("dim", "mu", "L", "curvature", "shift", "aligned"), "beside file")
        elif self.mu > self.L:
            key = "mu" if "mu" in self.model_fields_set else "L"
            raise KeyFault(key, f"mu ({self.mu:g}) cannot exceed L ({self.L:g})")
        elif self.dim == 1 and self.mu != self.L:
            raise KeyFault("dim", "one dimension has one curvature: give mu and L the same value")
        return self


class NonConvex(Section):
    kind: Literal["bump", "wiggle"]
    dim: Annotated[int, Field(ge=1, le=MAX_DIM)] = 20
    curvature: NonNegative = 0.9
    shift: NonNegative = 1.0
    aligned: bool = False


class Linear(Section):
    kind: Literal["least_squares", "logistic", "huber", "robust"]
    l2: NonNegative = 0.0
    intercept: bool = True
    tau: Positive = 1.0

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.kind != "huber":
            self.refuse(["tau"], f"on {self.kind}")
        return self


class NoNoise(Section):
    kind: Literal["none"] = "none"


class LightNoise(Section):
    kind: Literal["gaussian", "rademacher", "sphere", "uniform"]
    sigma: NonNegative = 1.0


class HeavyNoise(Section):
    kind: Literal["student", "pareto"]
    sigma: NonNegative = 1.0
    nu: Annotated[float, Field(gt=2, le=1000)] = 3.0


class Sphere(Section):
    kind: Literal["sphere"]
    n: Annotated[int, Field(ge=1, le=MAX_TRAINING_SET)] = 256
    dim: Annotated[int, Field(ge=1, le=10_000)] = 5
    noise: NonNegative = 1.0


class Pool(Section):
    kind: Literal["pool"]
    n: Annotated[int, Field(ge=1, le=MAX_TRAINING_SET)] = 256


class EvenSplit(Section):
    kind: Literal["mixed", "shared"] = "mixed"


if TYPE_CHECKING:
    Objective = Quadratic | NonConvex | Linear
    Noise = NoNoise | LightNoise | HeavyNoise
    Population = Sphere | Pool
    Split = EvenSplit
    DataName = str
    Sampling = str
    BatchSize = int | Literal["full"]
else:
    Objective = one_kind_of(Quadratic, NonConvex, Linear)
    Noise = one_kind_of(NoNoise, LightNoise, HeavyNoise)
    Population = one_kind_of(Sphere, Pool)
    Split = one_kind_of(EvenSplit)
    DataName = word(*BUNDLED_DATA)
    Sampling = word("per_sample", "fast")
    BatchSize = either(Count | Literal["full"], "a number of rows or full")


class Data(Section):
    path: str | None = None
    name: DataName | None = None
    standardize: bool = False
    split: Split = EvenSplit()
    population: Population | None = None

    @model_validator(mode="before")
    @classmethod
    def _gather_population(cls, given: Any) -> Any:
        """A population's keys may stand beside it."""
        if not (isinstance(given, dict) and (population := given.get("population"))):
            return given
        own = {key: given[key] for key in ("n", "dim", "noise") if key in given}
        if own and isinstance(population, dict | str):
            population = (
                population if isinstance(population, dict) else {"kind": population}
            ) | own
        return {key: given[key] for key in given if key not in own} | {"population": population}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if isinstance(self.population, Sphere):
            self.refuse(["path", "name", "standardize"], "on the sphere population")
        elif (self.path is None) == (self.name is None):
            raise ValueError("needs either a path or the name of a bundled data set")
        return self


class Problem(Section):
    """Everything that a node needs to build its clients."""

    M: Annotated[int, Field(ge=1, le=MAX_CLIENTS)] | None = None
    heterogeneity: Annotated[float, Field(ge=0, le=1)] = 0.0
    objective: Objective = Quadratic(kind="quadratic")
    noise: Noise = NoNoise()
    data: Data | None = None
    batch_size: BatchSize = 1
    sampling: Sampling = "per_sample"
    problem_seed: Seed | None = None

    @property
    def files(self) -> dict[str, str]:
        """The user's files, each with the key that names it."""
        named: dict[str, Any] = {
            "objective.file": getattr(self.objective, "file", None),
            "data.path": self.data and self.data.path,
        }
        return {path: key for key, path in named.items() if path}

    @property
    def population(self) -> Population | None:
        return self.data.population if self.data else None

    @property
    def deterministic(self) -> bool:
        """Whether every sample of a client gives the same gradient."""
        quiet = isinstance(self.noise, NoNoise) or self.noise.sigma == 0
        return quiet and not self.population and (self.data is None or self.batch_size == "full")

    @model_validator(mode="after")
    def _checked(self) -> Self:
        self._check()
        return self

    def _check(self) -> None:
        objective = self.objective
        from_file = isinstance(objective, Quadratic) and objective.file
        if self.M is None and not from_file:
            raise KeyFault("M", "is required: the number of clients")
        if not isinstance(objective, Linear):
            self.refuse(["data", "batch_size"], f"on the objective {objective.kind}")
        elif self.data is None:
            raise KeyFault(
                "objective", f"{objective.kind} needs data, such as `data: {{path: a9a}}`"
            )
        if from_file:
            self.refuse(["heterogeneity"], "on clients from a file")
        if self.data and self.data.split.kind != "mixed":
            self.refuse(["heterogeneity"], f"on the {self.data.split.kind} split")
