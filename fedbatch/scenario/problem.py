"""The scenario keys that define the clients."""

import math
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from clients.data.formats import labels_beside
from clients.data.population_keys import PopulationKeys
from clients.data.preparation import Standardizing
from clients.objectives import ObjectiveKeys, built_in
from clients.objectives._plugin import PluginObjective
from clients.objectives.quadratic import Quadratic
from clients.support.errors import DataError
from clients.support.files import first_bytes
from clients.support.key_types import ANY_CASE, Count, NonNegative, Seed, by_kind, described, one_of
from clients.support.plugins import is_object
from clients.support.sections import KeyFault, Section
from clients.support.streams import problem_stream
from fedbatch.scenario.data import Data

MAX_CLIENTS = 1_000_000


class NoNoise(Section):
    kind: Literal["none"] = "none"
    sigma: ClassVar[float] = 0.0
    nu: ClassVar[float] = math.inf


class LightNoise(Section):
    kind: Literal["gaussian", "rademacher", "sphere", "uniform"]
    sigma: NonNegative = 1.0
    nu: ClassVar[float] = math.inf


class HeavyNoise(Section):
    kind: Literal["student", "pareto"]
    sigma: NonNegative = 1.0
    nu: Annotated[float, Field(gt=2, le=1000)] = 3.0


Objective = Annotated[ObjectiveKeys, by_kind(*built_in(), plugin=PluginObjective)]
Noise = Annotated[NoNoise | LightNoise | HeavyNoise, by_kind(NoNoise, LightNoise, HeavyNoise)]


def files_of(path: str) -> list[str]:
    """Return a data file, and the file of its labels if it is an idx file."""
    labels = labels_beside(Path(path))
    beside = labels != Path(path) and labels.is_file() and Path(path).is_file()
    with suppress(DataError):  # reading the file will say why
        if beside and first_bytes(Path(path), 2) == b"\0\0":
            return [path, str(labels)]
    return [path]


class ProblemKeys(Section):
    M: Annotated[int, Field(ge=1, le=MAX_CLIENTS)] | None = None
    heterogeneity: Annotated[float, Field(ge=0, le=1)] = 0.0
    objective: Objective = Quadratic(kind="quadratic")
    noise: Noise = NoNoise()
    data: Data | None = None
    batch_size: Annotated[
        Count | Literal["full"], described("a number of rows or full"), ANY_CASE
    ] = 1
    sampling: Annotated[str, one_of("per_sample", "fast")] = "per_sample"
    problem_seed: Seed | None = None

    @property
    def files(self) -> dict[str, str]:
        """The user's files, each with the key that names it."""
        named = {path: f"objective.{key}" for path, key in self.objective.files.items()}
        data = self.data
        for name, paths in ({"path": data.paths} | data.held_out_paths).items() if data else ():
            key = f"data.{name}"
            named |= {file: key for path in paths if not is_object(path) for file in files_of(path)}
        return named

    @property
    def site_files(self) -> list[dict[str, str]]:
        """The files that each client alone needs, by their roles, under `split: files`."""
        if not self.data or not self.data.split.per_file:
            return []
        roles = {"training": self.data.paths} | self.data.held_out_paths
        own = {role: paths for role, paths in roles.items() if len(paths) == len(self.data.paths)}
        return [dict(zip(own, paths, strict=True)) for paths in zip(*own.values(), strict=True)]

    @property
    def has_named_clients(self) -> bool:
        """Whether the data says which client each row belongs to."""
        return bool(self.data and self.data.split.names_clients)

    @property
    def shares_rows(self) -> bool:
        """Whether every client draws from all the training rows."""
        return bool(self.data and self.data.split.shares_rows)

    @property
    def shares_held_out_file(self) -> bool:
        """Whether sites with files of their own have one file of test or validation rows between them."""
        data = self.data
        return bool(
            data and any(len(own) < len(data.paths) for own in data.held_out_paths.values())
        )

    @property
    def leaves_out(self) -> bool:
        return bool(self.data and self.data.leave_out)

    @property
    def reads_rows(self) -> bool:
        """Whether `data` names files or a bundled set."""
        return bool(self.data and (self.data.path or self.data.name))

    @property
    def has_rows(self) -> bool:
        return self.objective.traits.uses_rows

    @property
    def rows(self) -> Data:
        """The keys under `data`, for a problem that has them."""
        assert self.data
        return self.data

    @property
    def missing(self) -> str:
        """`data.missing` or its default. A user's own model has no inputs for indicators."""
        return self.rows.missing or ("mean" if self.objective.traits.is_users_model else "fill")

    @property
    def standardize(self) -> Standardizing | None:
        """`data.standardize` or its default. It is None where only the files can settle that."""
        if self.rows.standardize is not None or self.objective.traits.is_users_model:
            return self.rows.standardize or False
        return self.objective.traits.standardizing if self.rows.name else None

    @property
    def is_shuffled(self) -> bool:
        return self.data is not None and self.data.order == "shuffled"

    @property
    def population(self) -> PopulationKeys | None:
        return self.data.population if self.data else None

    @property
    def deterministic(self) -> bool:
        """Whether every sample of a client gives the same gradient."""
        draws_rows = self.population or (self.has_rows and self.batch_size != "full")
        return not (self.noise.sigma or draws_rows or self.objective.traits.draws_at_random)

    @model_validator(mode="after")
    def _checked(self) -> Self:
        self._check()
        return self

    def _check(self) -> None:
        objective, traits = self.objective, self.objective.traits
        if self.M is None and not (traits.sets_M or self.has_named_clients):
            raise KeyFault("M", "is required: the number of clients")
        if not self.has_rows:
            self.refuse(["data", "batch_size"], f"on the objective {objective.kind}")
        if traits.brings_clients:
            idle = ["data", "heterogeneity"] if self.data else ["heterogeneity"]
            self.refuse(idle, f"beside objective.{traits.brings_clients}")
        elif self.has_rows and not self.data:
            raise KeyFault(
                "objective", f"{objective.kind} needs data, such as `data: {{path: rows.csv}}`"
            )
        if self.is_shuffled and self.batch_size == "full":
            raise KeyFault("data.order", "has no effect with `batch_size: full`. Remove it.")
        if self.population and not traits.takes_population:
            raise KeyFault("data.population", "is for least_squares, logistic, huber and robust")
        if self.data and not self.data.split.uses_heterogeneity:
            self.refuse(["heterogeneity"], f"on the {self.data.split.kind} split")


class Problem(ProblemKeys):
    """Everything that a node needs to build its clients."""

    agreed: str | None = None
    """The preparation of features that all agreed on, as JSON, where each client has a file of its own."""
    left_out: int | None = None
    """The client that takes no part, and whose rows are the test rows."""
    pooled: int = 0
    """If each client holds all the training rows, the samples of a federation that one of its stands for."""

    @property
    def tests_own_rows(self) -> bool:
        """Whether any test rows that a client holds are its own, and not its share of common ones."""
        data = self.data
        common = data and 0 < len(data.held_out_paths.get("test", ())) < len(data.paths)
        return not (common or self.shares_rows or self.left_out is not None)

    def with_rows_pooled(self, samples: int) -> "Problem":
        keys: dict[str, Any] = {"pooled": samples}
        if self.batch_size != "full":
            keys["batch_size"] = self.batch_size * samples
        if self.noise.sigma:
            keys["noise"] = self.noise.model_copy(
                update={"sigma": self.noise.sigma / math.sqrt(samples)}
            )
        return self.model_copy(update=keys)

    @property
    def stream(self) -> str:
        return problem_stream(self.problem_seed)
