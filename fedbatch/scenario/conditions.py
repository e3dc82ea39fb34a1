"""The scenario keys that say how clients work and fail."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Discriminator, Field, Tag

from clients.support.sections import TAG_MARK, Count, NonNegative, Section, one_kind_of, word
from strategies.federation.faults import Fault

DISTINCT_CLIENTS = ("proportional", "uniform")
"""The kinds of `client_sampling` that draw a fixed number of different clients."""

FaultyCount = Annotated[int, Field(ge=0)]


class EvenWork(Section):
    kind: Literal["equal", "by_size"] = "equal"


class LognormalWork(Section):
    kind: Literal["lognormal"]
    sigma: Annotated[float, Field(ge=0, le=3)] = 0.5


class PlainFault(Section):
    kind: Literal["sign_flip", "nan"]
    count: FaultyCount = 1

    @property
    def fault(self) -> Fault | None:
        """Is None without faulty clients. A kind's one further key, if it has any, is the scale."""
        return Fault(*self.model_dump().values()) if self.count else None


class GaussianFault(PlainFault):
    kind: Literal["gaussian"]  # type: ignore[assignment]
    scale: NonNegative = 1.0


class IpmFault(PlainFault):
    kind: Literal["ipm"]  # type: ignore[assignment]
    epsilon: NonNegative = 2.0


class AlieFault(PlainFault):
    kind: Literal["alie"]  # type: ignore[assignment]
    z: float = 1.5


def _work_form(value: Any) -> str:
    return TAG_MARK + ("list" if isinstance(value, list | tuple) else "kind")


if TYPE_CHECKING:
    Work = EvenWork | LognormalWork | tuple[int, ...]
    Faulty = PlainFault
    ClientSampling = str
else:
    Work = Annotated[
        Annotated[one_kind_of(EvenWork, LognormalWork), Tag(f"{TAG_MARK}kind")]
        | Annotated[tuple[Count, ...], Field(min_length=1), Tag(f"{TAG_MARK}list")],
        Discriminator(_work_form),
    ]
    Faulty = one_kind_of(PlainFault, GaussianFault, IpmFault, AlieFault)
    ClientSampling = word("proportional", "uniform", "by_size", "poisson")
