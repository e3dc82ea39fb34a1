"""What clients answer. `merge` makes one reply of several cohorts', given in the clients' order."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, Self

import numpy as np

from clients.support.arrays import Arrays, Floats


@dataclass(frozen=True)
class Description:
    """What clients say of themselves. Arrays have an entry for each, but for `start` and `buffers`."""

    rows: Floats
    curvature: Floats
    start: Floats
    held_out: Arrays = field(default_factory=dict)
    """Each client's number of `test` and `validation` rows."""
    labels: Floats | None = None
    """Each client's number of rows of each class."""
    buffers: Floats | None = None
    itemsize: int = 8
    classes: int = 0
    turns_at_once: int = 1
    """The number of turns that are worth computing together, where lanes are expensive."""
    shapes: dict[str, list[int]] = field(default_factory=dict)
    """The shape of each of the model's named parameters, in the vector's order, if it has names."""
    tensors: list[int] = field(default_factory=list)
    """The size of each parameter and then of each buffer."""
    layers: dict[str, list[int]] = field(default_factory=dict)
    """The places among `tensors` of each named part of the model, and of `norm` and `intercept`."""
    mixes_rows: bool = False
    """Whether a batch's loss is anything but the mean of its rows' own."""
    held_out_groups: Arrays = field(default_factory=dict)
    """At sites with files or Datasets of their own, the number of patients or other groups that those rows are of."""

    @property
    def has_buffers(self) -> bool:
        return self.buffers is not None and bool(self.buffers.size)

    @classmethod
    def merge(cls, replies: Sequence[Self]) -> Self:
        names = "rows", "curvature", "held_out", "labels", "held_out_groups"
        mixes_rows = any(reply.mixes_rows for reply in replies)
        return replace(replies[0], **_merged(replies, _join, *names), mixes_rows=mixes_rows)


@dataclass(frozen=True)
class Surveys:
    """Each site's `Survey` of its rows, and the digest of each of its files."""

    sites: list[Any]
    digests: dict[str, str]
    summed: Any = None
    """Under masks, a `Survey` with the statistics of all sites together, which theirs lack."""

    @classmethod
    def merge(cls, replies: Sequence[Self]) -> Self:
        digests = {path: found for reply in replies for path, found in reply.digests.items()}
        return cls([site for reply in replies for site in reply.sites], digests)


@dataclass(frozen=True)
class ColumnSums:
    sums: Arrays


@dataclass
class Update:
    """The outcome of a round's turns."""

    sums: Arrays = field(default_factory=dict)
    """Each lane's weighted sum of the messages, if that will do."""
    messages: Arrays = field(default_factory=dict)
    """The message of each listed turn, if their sums will not do."""
    state: Arrays = field(default_factory=dict)
    """What each listed turn changed of its client's state."""
    records: Arrays = field(default_factory=dict)
    """Each lane's weighted sums of what `Client.records` holds."""
    samples: Any = 0.0
    """The samples that each lane's turns drew, as [lanes, 1] or as one number for all lanes."""
    most_samples: Any = 0.0
    """The most that one turn of each lane drew, likewise."""
    gradients: Any = 0.0
    """The gradients that each lane's turns took on those samples, likewise."""

    @classmethod
    def merge(cls, replies: Sequence[Self]) -> Self:
        return cls(
            **_merged(replies, _add, "sums", "records"),
            **_merged(replies, _join, "messages", "state"),
            samples=sum(reply.samples for reply in replies),
            gradients=sum(reply.gradients for reply in replies),
            most_samples=reduce(np.maximum, (reply.most_samples for reply in replies)),
        )


@dataclass(frozen=True)
class Tally:
    """What held-out rows say of each lane's model.

    In a tally by fold, `sums` and `largest` have the folds as their second axis, and `largest` is
    that of the rows outside each.
    """

    sums: Arrays
    """Each lane's sums over the rows, some of them by class."""
    largest: Arrays = field(default_factory=dict)
    """Each lane's largest value of any client."""
    by_client: Arrays = field(default_factory=dict)
    """The `sums` of each client, with the clients as a new first axis."""
    by_row: Arrays = field(default_factory=dict)
    """The `targets`, the `folds`, and the `outputs` as [rows, lanes, outputs]."""

    @classmethod
    def merge(cls, replies: Sequence[Self]) -> Self:
        most = _merged(replies, lambda parts: np.max(parts, axis=0), "largest")
        return cls(
            **_merged(replies, _add, "sums"),
            **most,
            **_merged(replies, _join, "by_client", "by_row"),
        )

    def without_each_fold(self) -> Iterator["Tally"]:
        """Yield the tally of all the other rows, for each fold that has any."""
        totals = {name: values.sum(axis=1) for name, values in self.sums.items()}
        for fold in np.flatnonzero(self.sums["rows"][0]):
            yield Tally(
                {name: totals[name] - values[:, fold] for name, values in self.sums.items()},
                {name: values[:, fold] for name, values in self.largest.items()},
                by_row={name: v[self.by_row["folds"] != fold] for name, v in self.by_row.items()},
            )


@dataclass(frozen=True)
class OwnModels:
    """Each client's own model, with the clients as the first axis."""

    x: Floats
    buffers: Floats | None

    def of_lane(self, lane: int) -> "OwnModels":
        """Return one lane's, where the lanes are the second axis."""
        buffers = None if self.buffers is None else self.buffers[:, lane].copy()
        return OwnModels(self.x[:, lane].copy(), buffers)

    @classmethod
    def merge(cls, replies: Sequence[Self]) -> Self:
        return cls(**_merged(replies, _join, "x", "buffers"))


@dataclass(frozen=True)
class Evaluation:
    """Each lane's exact training loss, and what else the objective measures."""

    loss: Floats
    gradient: Floats | None = None
    risk: Floats | None = None
    """The exact loss on a population."""
    held_out: dict[str, Tally] = field(default_factory=dict)
    by_fold: dict[str, Tally] = field(default_factory=dict)
    models: OwnModels | None = None
    """The clients' own models in the first lane, if they were asked for."""
    samples: float = 0.0
    """The samples that a lane's clients drew to make their own models."""

    @classmethod
    def merge(cls, replies: Sequence[Self]) -> Self:
        sums = _merged(replies, _add, "loss", "gradient", "risk", "samples")
        tallies = _merged(replies, Tally.merge, "held_out", "by_fold")
        return cls(**sums, **tallies, **_merged(replies, OwnModels.merge, "models"))


Reply = Description | Surveys | ColumnSums | Update | Evaluation


def _add(parts: list[Floats]) -> Floats:
    with np.errstate(all="ignore"):
        return np.sum(parts, axis=0)


def _join(parts: list[Floats]) -> Floats:
    return np.concatenate(parts)


def _merged(replies: Sequence[Any], combine: Callable[..., Any], *names: str) -> dict[str, Any]:
    """Return these fields, each combined over the replies. Named arrays are combined by name."""

    def merged(parts: list[Any]) -> Any:
        if not isinstance(parts[0], dict):
            return None if parts[0] is None else combine(parts)
        keys = dict.fromkeys(key for part in parts for key in part)
        return {key: combine([part[key] for part in parts if key in part]) for key in keys}

    return {name: merged([getattr(reply, name) for reply in replies]) for name in names}
