"""The scenario keys of torch models."""

from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from clients.objectives._keys import ObjectiveKeys
from clients.support.sections import NonNegative, PluginName, one_or_several, word, word_or_plugin

if TYPE_CHECKING:
    Network = str
    Criterion = str
    Device = str
    Fields = tuple[str, ...]
else:
    Network = word_or_plugin("mlp", "cnn")
    Criterion = word_or_plugin("cross_entropy", "least_squares")
    Device = word("auto", "cpu", "cuda")
    Fields = one_or_several(str, Annotated[tuple[str, ...], Field(min_length=1)])


class Choices(ObjectiveKeys):
    model: Network = "mlp"
    hidden: tuple[Annotated[int, Field(ge=1, le=100_000)], ...] = (200,)
    initial: str | None = None
    loss: Criterion = "cross_entropy"
    classify: bool = True
    datasets: PluginName | None = None
    collate: PluginName | None = None
    inputs: Fields | None = None
    label: str | None = None
    device: Device = "auto"
    l2: NonNegative = 0.0
