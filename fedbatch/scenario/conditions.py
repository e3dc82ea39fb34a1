"""The scenario keys that say how clients work and fail."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Discriminator, Field, Tag

from clients.support.sections import TAG_MARK, Count, Section, one_kind_of, word
from strategies.federation.faults import Alie, Fault, GaussianFault, Ipm, NotANumber, SignFlip
from strategies.samplers.sampling import SAMPLERS


class EvenWork(Section):
    kind: Literal["equal", "by_size"] = "equal"


class LognormalWork(Section):
    kind: Literal["lognormal"]
    sigma: Annotated[float, Field(ge=0, le=3)] = 0.5


def _work_form(value: Any) -> str:
    return TAG_MARK + ("list" if isinstance(value, list | tuple) else "kind")


if TYPE_CHECKING:
    Work = EvenWork | LognormalWork | tuple[int, ...]
    Faulty = Fault
    ClientSampling = str
else:
    Work = Annotated[
        Annotated[one_kind_of(EvenWork, LognormalWork), Tag(f"{TAG_MARK}kind")]
        | Annotated[tuple[Count, ...], Field(min_length=1), Tag(f"{TAG_MARK}list")],
        Discriminator(_work_form),
    ]
    Faulty = one_kind_of(SignFlip, NotANumber, GaussianFault, Ipm, Alie)
    ClientSampling = word(*SAMPLERS)
