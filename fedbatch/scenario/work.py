"""The scenario key `work`: how many samples each client draws in a round."""

from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field, RootModel

from clients.support import streams
from clients.support.arrays import Floats, Ints
from clients.support.key_types import Count, by_form, by_kind
from clients.support.sections import Section
from fedbatch.scenario.clock import list_or_kind, lognormal_shares


class Work:
    """One way to share out a round's work."""

    is_random: ClassVar[bool] = False

    @property
    def listed(self) -> tuple[int, ...]:
        """Each client's samples, if the scenario lists them in place of H."""
        return ()

    def counts(self, H: int, rows: Floats, stream: str) -> Ints | None:
        """Return each client's samples in a round, unless they are all H."""
        raise NotImplementedError


class EvenWork(Work, Section):
    kind: Literal["equal", "by_size"] = "equal"

    def counts(self, H: int, rows: Floats, stream: str) -> Ints | None:
        return _whole(H * (rows / rows.mean())) if self.kind == "by_size" else None


class LognormalWork(Work, Section):
    kind: Literal["lognormal"]
    sigma: Annotated[float, Field(ge=0, le=3)] = 0.5
    is_random: ClassVar[bool] = True

    def counts(self, H: int, rows: Floats, stream: str) -> Ints:
        return _whole(
            H * lognormal_shares(self.sigma, len(rows), streams.stream_key(stream, "work"))
        )


class ListedWork(Work, RootModel[Annotated[tuple[Count, ...], Field(min_length=1)]], frozen=True):
    @property
    def listed(self) -> tuple[int, ...]:
        return self.root

    def counts(self, H: int, rows: Floats, stream: str) -> Ints:
        return np.array(self.root)


def _whole(samples: Floats) -> Ints:
    return np.maximum(np.rint(samples), 1).astype(np.int64)


_Named = Annotated[Work, by_kind(EvenWork, LognormalWork)]
AnyWork = Annotated[Work, by_form(list_or_kind, kind=_Named, listed=ListedWork)]
