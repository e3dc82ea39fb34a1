"""The keys under `data.population`. The examples themselves need SciPy, which is slow to load."""

from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

from pydantic import Field

from clients.support.key_types import NonNegative
from clients.support.memory import require_memory
from clients.support.sections import Section

if TYPE_CHECKING:
    from clients.data.populations import Population


class PopulationKeys(Section):
    kind: str
    n: Annotated[int, Field(ge=1, le=1_000_000)] = 256
    """The number of examples in each trial's training set."""

    uses_rows: ClassVar[bool] = False
    """Whether its examples are the rows under `data`, so that it generates none."""

    def generate(self, intercept: bool, loss: str, stream: str) -> "Population":
        raise NotImplementedError


class Pool(PopulationKeys):
    kind: Literal["pool"]

    uses_rows = True


class Sphere(PopulationKeys):
    kind: Literal["sphere"]
    dim: Annotated[int, Field(ge=1, le=10_000)] = 5
    noise: NonNegative = 1.0

    def generate(self, intercept: bool, loss: str, stream: str) -> "Population":
        from clients.data.populations import sphere_population

        require_memory(32 * 40 * self.n * self.dim, "a block of training sets", "data.population.n")
        return sphere_population(self.dim, self.noise, intercept, loss, stream)
