"""torch models. torch is imported only once a scenario asks for it."""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Annotated, BinaryIO, Literal, Self

from pydantic import Field, model_validator

from clients.cohorts.cohort import Cohort
from clients.objectives._keys import Federation, ObjectiveKeys, SavedModel, Traits, Workload
from clients.support import plugins
from clients.support.arrays import Floats
from clients.support.errors import DataError
from clients.support.key_types import ONE_OR_SEVERAL, NonNegative, PluginName, one_of
from clients.support.sections import KeyFault, is_plugin

if TYPE_CHECKING:
    from clients.data.preparation import Preparation
    from clients.data.rows import Rows

_LARGEST_VOCABULARY = 1_000_000


class Torch(ObjectiveKeys):
    kind: Literal["torch"]
    model: Annotated[str, one_of("mlp", "cnn", or_plugin=True)] = "mlp"
    hidden: tuple[Annotated[int, Field(ge=1, le=100_000)], ...] = (200,)
    initial: str | None = None
    loss: Annotated[str, one_of("cross_entropy", "least_squares", or_plugin=True)] = "cross_entropy"
    classify: bool = True
    datasets: PluginName | None = None
    collate: PluginName | None = None
    inputs: Annotated[tuple[str, ...], Field(min_length=1), ONE_OR_SEVERAL] | None = None
    label: str | None = None
    device: Annotated[str, one_of("auto", "cpu", "cuda")] = "auto"
    l2: NonNegative = 0.0

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.refuse(self.idle_keys, "on a model other than mlp")
        if self.datasets or not is_plugin(self.loss):
            self.refuse(["classify"], "unless your own loss is given rows from `data`")
        if not self.datasets:
            self.refuse(["collate", "inputs", "label"], "without objective.datasets")
        elif not is_plugin(self.model):
            raise KeyFault(
                "model", "with your own datasets, give your own model too, as file.py:factory"
            )
        return self

    def build(self, federation: Federation) -> Cohort:
        return _module("building").torch_cohort(self, federation)

    def nanoseconds(self, work: Workload) -> float:
        return work.H * (1.5e5 + work.dim * (1 + work.rows / 10))

    def with_own_labels(self, prepared: "Preparation") -> "Preparation":
        labels = prepared.classes or []
        numbers = all(isinstance(n, float) and n >= 0 and n.is_integer() for n in labels)
        if not (is_plugin(self.model) and numbers and labels and labels[-1] >= len(labels)):
            return prepared
        return _module("building").with_own_labels(self, prepared)

    def outputs(self, model: SavedModel, rows: "Rows") -> Floats:
        return _module("saved").outputs(self, model, rows)

    def export(self, model: SavedModel, file: BinaryIO) -> None:
        _module("saved").save_state_dict(self, model, file)

    @property
    def files(self) -> dict[str, str]:
        stored = self.initial and not plugins.is_object(self.initial)
        return super().files | ({str(self.initial): "initial"} if stored else {})

    @property
    def idle_keys(self) -> set[str]:
        return set() if self.model == "mlp" else {"hidden"}

    @property
    def traits(self) -> Traits:
        return Traits(
            uses_rows=True,
            dense_rows=True,
            brings_clients="datasets" if self.datasets else "",
            sets_M=isinstance(plugins.held(self.datasets), list | tuple),
            is_expensive=True,
            measures_gradient=False,
            draws_at_random=True,
            is_users_model=is_plugin(self.model),
            classifies=self.classify and self.loss != "least_squares",
            most_labels=_LARGEST_VOCABULARY if is_plugin(self.model) else None,
            has_known_optimum=False,
            ridge=self.l2,
            extra="torch",
            exports=True,
        )


def _module(name: str) -> ModuleType:
    try:
        import torch  # noqa: F401
    except ImportError:
        cure = "Install it with `pip install torch`, or in containers, set EXTRAS=torch."
        raise DataError(f"needs torch, which is not installed. {cure}", "objective") from None
    return import_module(f"{__name__}.{name}")
