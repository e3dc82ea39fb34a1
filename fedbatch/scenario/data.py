"""The scenario keys under `data`."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, StrictBool, field_validator, model_validator

from clients.data.formats import FORMATS
from clients.data.population_keys import Pool, PopulationKeys, Sphere
from clients.data.preparation import Standardizing
from clients.data.rows import ColumnName, ReadOptions
from clients.data.splits.base import Split
from clients.data.splits.generated import GeneratedSplit
from clients.data.splits.mixed import MixedSplit
from clients.data.splits.shared import SharedSplit
from clients.data.synthetic import SYNTHETIC
from clients.support.key_types import ONE_OR_SEVERAL, Count, Probability, by_kind, described, one_of
from clients.support.sections import KeyFault, Section, defined_in
from fedbatch.scenario.globs import with_globs_expanded

BUNDLED_DATA = ("breast_cancer", "diabetes", "digits", "iris", SYNTHETIC, "wine")
_READING_KEYS = ("na_values", "header", "separator", "format")
_SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " "}

Paths = Annotated[
    str | Annotated[tuple[str, ...], Field(min_length=1)],
    described("a file, a glob or a list of files"),
]
TestRows = Annotated[
    Probability | str | tuple[str, ...], described("a share below 1, a file or a list of files")
]
Deviation = Annotated[float, Field(ge=0, le=1e6)]
Columns = Annotated[tuple[ColumnName, ...], ONE_OR_SEVERAL]
Features = Annotated[
    Annotated[tuple[ColumnName, ...], Field(min_length=1)] | Literal["all"],
    described("a list of columns' names or positions, or all"),
]
Group = Annotated[
    StrictBool | ColumnName, described("a column's name, its position from 1, or false")
]


class Data(Section):
    path: Paths | None = None
    name: Annotated[str, one_of(*BUNDLED_DATA)] | None = None
    alpha: Deviation | None = None
    beta: Deviation | None = None
    limit: Count | None = None
    test: TestRows | None = None
    validation: TestRows | None = None
    leave_out: Annotated[str, one_of("each")] | None = None
    target: ColumnName | None = None
    features: Features | None = None
    exclude: Columns = ()
    categorical: Columns = ()
    verbatim: Annotated[StrictBool | Columns, described("a list of columns, true or false")] = ()
    group: Group = True
    positive: str | None = None
    na_values: tuple[str, ...] | None = None
    header: bool | None = None
    separator: str | None = None
    format: Annotated[str, one_of(*FORMATS)] | None = None
    threshold: float | None = None
    missing: Annotated[str, one_of("fill", "mean", "drop")] | None = None
    standardize: Annotated[Standardizing, described("true, false or scale")] | None = None
    withhold: bool = True
    split: Annotated[Split, by_kind(*defined_in("clients.data.splits", Split))] = MixedSplit()
    population: Annotated[PopulationKeys, by_kind(Sphere, Pool)] | None = None
    order: Annotated[str, one_of("replacement", "shuffled")] = "replacement"

    def __bool__(self) -> bool:
        """Return false if it names no rows, and only says how to use a user's Datasets."""
        return bool(self.path or self.name or self.population)

    @property
    def paths(self) -> tuple[str, ...]:
        return _as_tuple(self.path)

    @property
    def dealer(self) -> Split:
        """The split that deals the files' rows. A pool stays whole, and each trial draws from it."""
        return SharedSplit() if self.population else self.split

    @property
    def is_generated(self) -> bool:
        """Whether each `problem_seed` gives rows of its own."""
        return self.name == SYNTHETIC

    def limit_of(self, file: int) -> int | None:
        """Return the most rows to use of a file. Sites share the limit equally, since none knows the others' sizes."""
        files = len(self.paths) or 1
        return self.limit and self.limit // files + (file < self.limit % files)

    @property
    def has_test_rows(self) -> bool:
        return bool(self.test or self.leave_out)

    def without_file(self, file: int) -> "Data":
        """Return the keys under which the other files train, and this one is the test file."""
        keys: dict[str, Any] = {"test": self.paths[file], "leave_out": None}
        for key, paths in ({"path": self.paths} | self.held_out_paths).items():
            if len(paths) == len(self.paths):
                keys[key] = paths[:file] + paths[file + 1 :]
        return self.model_copy(update=keys)

    @property
    def validation_share(self) -> float:
        return self.validation if isinstance(self.validation, float) else 0.0

    @property
    def shares(self) -> dict[str, float]:
        """The shares of `test` and `validation` rows, where they are shares."""
        given = {"test": self.test, "validation": self.validation}
        return {role: rows for role, rows in given.items() if isinstance(rows, float)}

    @property
    def read_options(self) -> ReadOptions:
        """How to read the training rows."""
        return ReadOptions(
            self.target,
            self.features,
            self.split.client_column,
            # Without held-out rows there is no group to look for.
            self.group
            if self.has_test_rows or self.validation or self.group is not True
            else False,
            self.exclude,
            self.categorical,
            self.verbatim,
            **self.reading,
        )

    @property
    def reading(self) -> dict[str, Any]:
        """The keys that say how a file is written, where they are given."""
        return {key: value for key in _READING_KEYS if (value := getattr(self, key)) is not None}

    @field_validator(
        "na_values", mode="before", json_schema_input_type=list[str | float] | str | float | None
    )
    @classmethod
    def _as_words(cls, given: Any) -> Any:
        return [str(word) for word in (given if isinstance(given, list | tuple) else [given])]

    @field_validator("separator")
    @classmethod
    def _one_character(cls, given: str) -> str:
        separator = _SEPARATORS.get(given.lower(), given)
        if len(separator) != 1 or separator in '"\r\n' or not separator.isascii():
            raise ValueError(f"should be one ASCII character, or one of: {', '.join(_SEPARATORS)}")
        return separator

    @property
    def held_out_paths(self) -> dict[str, tuple[str, ...]]:
        """The files of the `test` and the `validation` rows, where they are in files."""
        given = {"test": self.test, "validation": self.validation}
        return {
            name: _as_tuple(rows)
            for name, rows in given.items()
            if rows and not isinstance(rows, float)
        }

    @model_validator(mode="before")
    @classmethod
    def _expand_globs(cls, given: Any) -> Any:
        """Replace globs by their files. A list of files is by default one file for each client."""
        if not isinstance(given, dict):
            return given
        given = with_globs_expanded(given)
        return {"split": "files"} | given if isinstance(given.get("path"), list | tuple) else given

    @model_validator(mode="before")
    @classmethod
    def _synthetic_defaults(cls, given: Any) -> Any:
        if not (isinstance(given, dict) and str(given.get("name")).lower() == SYNTHETIC):
            return given
        split = {} if given.get("population") else {"split": "generated"}
        return split | given | {key: 1.0 for key in ("alpha", "beta") if given.get(key) is None}

    @model_validator(mode="before")
    @classmethod
    def _label_as_text(cls, given: Any) -> Any:
        label = given.get("positive") if isinstance(given, dict) else None
        return given | {"positive": str(label)} if isinstance(label, int | float) else given

    @model_validator(mode="before")
    @classmethod
    def _gather_population(cls, given: Any) -> Any:
        """Move the population's keys that stand beside it into it."""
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
        # Saying that nothing is to be done is never a fault.
        idle = {"missing"} | (set() if self.standardize else {"standardize"})
        of_datasets = idle | ({"order", "validation"} if self.validation_share else {"order"})
        if self.model_fields_set and self.model_dump(exclude_defaults=True).keys() <= of_datasets:
            return self
        if self.population and not self.population.uses_rows:
            of_rows = set(Data.model_fields) - {"test", "validation", "split", "population"} - idle
            self.refuse(sorted(of_rows), f"on the {self.population.kind} population")
        elif (self.path is None) == (self.name is None):
            raise ValueError("needs either a path or the name of a bundled data set")
        if self.name:
            self.refuse(["format"], "on a bundled data set")
        if not self.is_generated:
            self.refuse(["alpha", "beta"], f"unless data.name is {SYNTHETIC}")
            if isinstance(self.split, GeneratedSplit):
                raise KeyFault("split", f"generated is for `name: {SYNTHETIC}`")
        if self.limit and self.limit < len(self.paths):
            raise KeyFault("limit", f"is less than a row for each of the {len(self.paths)} files")
        sites = self.split.per_file
        if sites and not self.path:
            raise KeyFault("split", "files needs data.path to list a file for each client")
        if len(self.paths) > 1 and not sites:
            raise KeyFault("split", "several files are one a client, which is `split: files`")
        for name, paths in self.held_out_paths.items():
            if len(paths) not in (1, len(self.paths)):
                raise KeyFault(
                    name, f"give one file, or one for each of the {len(self.paths)} clients"
                )
        if self.leave_out and self.test:
            raise KeyFault(
                "test", "cannot stand beside leave_out, which tests on the client that is left out"
            )
        if self.leave_out and (
            self.population or self.split.shares_rows or (sites and not self.paths[1:])
        ):
            raise KeyFault("leave_out", "needs several clients, each with rows of its own")
        if sum(self.shares.values()) >= 1:
            raise KeyFault("validation", "and data.test together leave no rows to train on")
        if self.population:
            self.refuse(["test", "validation"], "beside a population, whose risk is exact")
            if self.order != "replacement":
                raise KeyFault("order", "a population's rows are drawn with replacement")
            if not self.split.splits_populations:
                raise KeyFault("split", "a population's training set is split mixed or shared")
        return self


def _as_tuple(paths: str | tuple[str, ...] | None) -> tuple[str, ...]:
    return (paths,) if isinstance(paths, str) else paths or ()
