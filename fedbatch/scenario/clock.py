"""The scenario keys `cost` and `speed`: how long a client's turn takes."""

from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, RootModel, model_validator

from clients.support import streams
from clients.support.arrays import Floats
from clients.support.key_types import NonNegative, Positive, by_form, by_kind
from clients.support.sections import Section


class Cost(Section):
    """A model of time, in which clients work at once, each on a link of its own."""

    round_seconds: NonNegative = 0.0
    sample_seconds: NonNegative = 0.0
    bytes_per_second: Positive | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.round_seconds or self.sample_seconds or self.bytes_per_second):
            raise ValueError("needs round_seconds, sample_seconds or bytes_per_second")
        return self


class Speed:
    """How many samples each client gets through in `sample_seconds`."""

    is_random: ClassVar[bool] = False

    @property
    def listed(self) -> tuple[float, ...]:
        return ()

    def of_clients(self, M: int, stream: str) -> Floats:
        raise NotImplementedError


class EqualSpeed(Speed, Section):
    kind: Literal["equal"] = "equal"

    def of_clients(self, M: int, stream: str) -> Floats:
        return np.ones(M)


class LognormalSpeed(Speed, Section):
    kind: Literal["lognormal"]
    sigma: Annotated[float, Field(ge=0, le=3)] = 0.5
    is_random: ClassVar[bool] = True

    def of_clients(self, M: int, stream: str) -> Floats:
        return lognormal_shares(self.sigma, M, streams.stream_key(stream, "speed"))


_Speeds = tuple[Annotated[float, Field(gt=0, le=1e12, allow_inf_nan=False)], ...]


class ListedSpeed(Speed, RootModel[Annotated[_Speeds, Field(min_length=1)]], frozen=True):
    @property
    def listed(self) -> tuple[float, ...]:
        return self.root

    def of_clients(self, M: int, stream: str) -> Floats:
        return np.array(self.root)


def lognormal_shares(sigma: float, M: int, key: streams.Key) -> Floats:
    """Return a log-normal draw for each client, scaled so that the median client has 1."""
    shares = np.exp(sigma * streams.normals(key, 0, np.arange(M), 0, 1)[:, 0])
    return shares / np.median(shares)


def list_or_kind(value: Any) -> str:
    return "listed" if isinstance(value, list | tuple | RootModel) else "kind"


_Named = Annotated[Speed, by_kind(EqualSpeed, LognormalSpeed)]
AnySpeed = Annotated[Speed, by_form(list_or_kind, kind=_Named, listed=ListedSpeed)]
