"""The scenario keys that define the clients."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from clients.data.formats import labels_beside
from fedbatch.scenario.data import Data, Population
from fedbatch.scenario.sections import (
    Count,
    KeyFault,
    NonNegative,
    PluginName,
    Positive,
    Section,
    Seed,
    either,
    is_plugin,
    one_kind_of,
    word,
    word_or_plugin,
)

MAX_CLIENTS = 1_000_000
MAX_DIM = 10_000_000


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
    kind: Literal["least_squares", "logistic", "huber", "robust", "softmax"]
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


if TYPE_CHECKING:
    Network = str
    Criterion = str
    Device = str
else:
    Network = word_or_plugin("mlp", "cnn")
    Criterion = word_or_plugin("cross_entropy", "least_squares")
    Device = word("auto", "cpu", "cuda")


class Torch(Section):
    kind: Literal["torch"]
    model: Network = "mlp"
    hidden: tuple[Annotated[int, Field(ge=1, le=100_000)], ...] = (200,)
    loss: Criterion = "cross_entropy"
    classify: bool = True
    datasets: PluginName | None = None
    device: Device = "auto"
    l2: NonNegative = 0.0

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.model != "mlp":
            self.refuse(["hidden"], "on a model other than mlp")
        if self.datasets or not is_plugin(self.loss):
            self.refuse(["classify"], "unless your own loss is given rows from `data`")
        if self.datasets and not is_plugin(self.model):
            raise KeyFault(
                "model", "with your own datasets, give your own model too, as file.py:factory"
            )
        return self


class PluginObjective(Section):
    """Its other keys go to the plugin."""

    model_config = ConfigDict(extra="allow")
    kind: PluginName


if TYPE_CHECKING:
    Objective = Quadratic | NonConvex | Linear | Torch | PluginObjective
    Noise = NoNoise | LightNoise | HeavyNoise
    Sampling = str
    BatchSize = int | Literal["full"]
else:
    Objective = one_kind_of(Quadratic, NonConvex, Linear, Torch, plugin=PluginObjective)
    Noise = one_kind_of(NoNoise, LightNoise, HeavyNoise)
    Sampling = word("per_sample", "fast")
    BatchSize = either(Count | Literal["full"], "a number of rows or full")


class ProblemKeys(Section):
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
        objective, data = self.objective.model_dump(), self.data
        named = {
            value.rpartition(":")[0]: f"objective.{key}"
            for key, value in objective.items()
            if is_plugin(value)
        }
        if isinstance(self.objective, Quadratic) and self.objective.file:
            named[self.objective.file] = "objective.file"
        for key, paths in (
            (("data.path", data.paths), ("data.test", data.test_paths)) if data else ()
        ):
            named |= dict.fromkeys(paths, key)
            labels = (labels_beside(Path(path)) for path in paths if "idx3" in path)
            named |= {str(path): key for path in labels if path.is_file()}
        return named

    @property
    def site_files(self) -> list[tuple[str, ...]]:
        """With `split: files`, what each client alone needs."""
        if not self.data or self.data.split.kind != "files":
            return []
        paths, tests = self.data.paths, self.data.test_paths
        return list(zip(paths, tests, strict=True) if len(tests) == len(paths) else zip(paths))

    @property
    def has_rows(self) -> bool:
        return isinstance(self.objective, Linear | Torch)

    @property
    def population(self) -> Population | None:
        return self.data.population if self.data else None

    @property
    def deterministic(self) -> bool:
        """Whether every sample of a client gives the same gradient."""
        quiet = isinstance(self.noise, NoNoise) or self.noise.sigma == 0
        exact = not self.has_rows or (self.batch_size == "full" and self.objective.kind != "torch")
        return quiet and exact and not self.population

    @model_validator(mode="after")
    def _checked(self) -> Self:
        self._check()
        return self

    def _check(self) -> None:
        objective = self.objective
        from_file = isinstance(objective, Quadratic) and objective.file
        own_datasets = isinstance(objective, Torch) and objective.datasets
        if self.M is None and not (
            from_file or (self.data and self.data.split.kind in ("column", "files"))
        ):
            raise KeyFault("M", "is required: the number of clients")
        if not self.has_rows:
            self.refuse(["data", "batch_size"], f"on the objective {objective.kind}")
        elif own_datasets:
            self.refuse(["data", "heterogeneity"], "beside objective.datasets")
        elif self.data is None:
            raise KeyFault(
                "objective", f"{objective.kind} needs data, such as `data: {{path: rows.csv}}`"
            )
        if self.population and objective.kind in ("softmax", "torch"):
            raise KeyFault("data.population", "is for least_squares, logistic, huber and robust")
        if from_file:
            self.refuse(["heterogeneity"], "on clients from a file")
        if self.data and self.data.split.kind != "mixed":
            self.refuse(["heterogeneity"], f"on the {self.data.split.kind} split")


class Problem(ProblemKeys):
    """Everything that a node needs to build its clients."""

    agreed: str | None = None
    """Where each client has a file of its own: the preparation of features that all agreed on."""
