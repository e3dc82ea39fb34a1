"""torch models. torch is imported only once a scenario asks for it."""

from types import ModuleType
from typing import TYPE_CHECKING, Annotated, BinaryIO, Literal, Self

from pydantic import Field, model_validator

from clients.arrays import Floats
from clients.cohort import Cohort
from clients.errors import DataError
from clients.objectives._keys import Federation, ObjectiveKeys, SavedModel, Workload
from clients.sections import KeyFault, NonNegative, PluginName, is_plugin, word, word_or_plugin

if TYPE_CHECKING:
    from clients.data.rows import Rows

    Network = str
    Criterion = str
    Device = str
else:
    Network = word_or_plugin("mlp", "cnn")
    Criterion = word_or_plugin("cross_entropy", "least_squares")
    Device = word("auto", "cpu", "cuda")


class Torch(ObjectiveKeys):
    kind: Literal["torch"]
    model: Network = "mlp"
    hidden: tuple[Annotated[int, Field(ge=1, le=100_000)], ...] = (200,)
    loss: Criterion = "cross_entropy"
    classify: bool = True
    datasets: PluginName | None = None
    device: Device = "auto"
    l2: NonNegative = 0.0

    uses_rows = dense_rows = one_lane_at_a_time = draws_at_random = exports = True
    measures_gradient = False
    extra = "torch"

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.refuse(self.idle_keys, "on a model other than mlp")
        if self.datasets or not is_plugin(self.loss):
            self.refuse(["classify"], "unless your own loss is given rows from `data`")
        if self.datasets and not is_plugin(self.model):
            raise KeyFault(
                "model", "with your own datasets, give your own model too, as file.py:factory"
            )
        return self

    def build(self, federation: Federation) -> Cohort:
        building = _building()
        data, prepared = (None, None) if self.datasets else federation.load_rows(federation)
        return building.torch_cohort(
            federation.ids,
            federation.noise,
            data,
            prepared.shape if prepared else (),
            M=federation.M,
            stream=federation.stream,
            batch_size=federation.batch_size,
            **self.model_dump(exclude={"kind", "classify"}),
        )

    def nanoseconds(self, work: Workload) -> float:
        return work.H * (1.5e5 + work.dim * (1 + work.rows / 10))

    def outputs(self, model: SavedModel, rows: "Rows") -> Floats:
        return _building().saved_outputs(self.model, self.hidden, model, rows)

    def export(self, model: SavedModel, file: BinaryIO) -> None:
        _building().save_state_dict(self.model, self.hidden, model, file)

    @property
    def idle_keys(self) -> set[str]:
        return set() if self.model == "mlp" else {"hidden"}

    @property
    def brings_clients(self) -> str:
        return "datasets" if self.datasets else ""

    @property
    def classifies(self) -> bool:
        return self.classify and self.loss != "least_squares"

    @property
    def has_known_optimum(self) -> bool:
        return False


def _building() -> ModuleType:
    try:
        import torch  # noqa: F401
    except ImportError:
        cure = "Install it with `pip install torch`, or in containers, set EXTRAS=torch."
        raise DataError(f"needs torch, which is not installed. {cure}", "objective") from None
    from clients.objectives.neural import building

    return building
