"""Who trains faster, of strategies that the held-out rows do not rank."""

from collections.abc import Callable
from typing import Literal

from fedbatch.base.numbers import number, short
from fedbatch.results.summary import Row

_WITH_ONE_KEY, _WITH_SEVERAL = 0.15, 0.3
"""The share by which the least training losses that two searches saw must differ.

They aimed at held-out rows, and for one method 95% of them lay closer than this.
"""
_CONVERGED = 1e-3
"""Errors that differ by less than this share of the first one have both all but vanished."""


def trains_faster(
    tied: dict[int, Row], is_clear: Callable[[int, int], bool], start: float
) -> tuple[str | None, str]:
    """Return the label of the one with clearly the lowest training loss, if any, and the sentence.

    `is_clear` says whether one cell's trials end clearly below another's, and `start` is the first
    model's training error. Tuned values were not chosen to train fast, so their lead must also show
    in the least that each search saw.
    """
    name = "suboptimality" if all("suboptimality" in r["final"] for r in tied.values()) else "loss"
    losses = {cell: _final(row, name) for cell, row in tied.items()}
    least = {
        cell: number(row["tuning"]["least_training_loss"]) if row["tuning"] else losses[cell]
        for cell, row in tied.items()
    }
    first, *others = sorted(tied, key=losses.__getitem__)
    keys = max(len(row["tuned"]) for row in tied.values())
    apart = _WITH_SEVERAL if keys > 1 else _WITH_ONE_KEY * keys

    def beats(other: int) -> bool:
        gap = max(apart * abs(least[other]), _CONVERGED * abs(start))
        return least[first] < least[other] - gap and is_clear(first, other)

    label, second = tied[first]["label"], tied[others[0]]["label"]
    own, theirs = short(losses[first]), short(losses[others[0]])
    figures = f"the training {name} ends at {own} for {label} and {theirs} for {second}"
    if all(map(beats, others)):
        return label, f"{label} trains faster: {figures}."
    return None, f"None of them clearly trains faster: {figures}."


def _final(row: Row, name: str) -> float:
    statistic: Literal["mean", "median"] = "median" if row["statistic"] == "median" else "mean"
    return number(row["final"][name][statistic])
