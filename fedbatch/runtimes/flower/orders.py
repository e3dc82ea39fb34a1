"""What a launcher asks of the ServerApp.

Orders are JSON, and not the codec's bytes. Validating a problem may load a user's file, which no
reply of a node must be able to cause.
"""

import math
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator, BaseModel, Field, TypeAdapter

from fedbatch.base.files import user_cache
from fedbatch.experiment.cells import Cell
from fedbatch.scenario.problem import Problem


class Terms(NamedTuple):
    nodes: int | None = None
    """The number of nodes, or None if their own configuration says it."""
    deadline: float = math.inf
    """The most seconds to wait for all the replies of one round."""
    quorum: int | None = None
    """The fewest nodes with which a round goes on, or None if it needs all."""
    masked: bool = False


class RunCells(BaseModel):
    """Tune and run the cells, and return their outcomes."""

    kind: Literal["run"] = "run"
    runtime: str
    cells: list[Cell]
    terms: Terms
    cache: Annotated[Path, AfterValidator(Path.absolute)] | None = None
    server_cache: str | None = None
    """The name of checkpoints on the server's own disk, in place of `cache`."""


class DescribeSites(BaseModel):
    """Return the surveys and the description of sites that keep their data."""

    kind: Literal["describe"] = "describe"
    problem: Problem
    digests: dict[str, str]
    terms: Terms


class Release(BaseModel):
    """Delete a run's checkpoints, since its results are stored."""

    kind: Literal["release"] = "release"
    server_cache: str


Order = RunCells | DescribeSites | Release
ORDERS: TypeAdapter[Order] = TypeAdapter(Annotated[Order, Field(discriminator="kind")])


def checkpoints_on_server(name: str) -> Path:
    return user_cache() / "checkpoints" / name
