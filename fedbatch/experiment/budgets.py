"""The rounds that a budget of samples or of time leaves a strategy, given its keys."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from clients.protocol.replies import Description
from clients.support.arrays import Ints
from clients.support.sections import KeyFault
from clients.support.streams import MAX_SAMPLE_INDEX
from fedbatch.base.numbers import counted, duration
from fedbatch.experiment.cells import Cell, RunSpec
from strategies.schedulers.base import Rhythm
from strategies.schedulers.clock import AN_INSTANT, Clock

_LEAST_CHANCE_TO_STAY = 1e-3


class _Fit(NamedTuple):
    spec: RunSpec
    rounds: float
    counts: Ints
    clock: Clock | None = None
    rhythm: Rhythm | None = None


def fitted(spec: RunSpec, described: Description) -> RunSpec:
    """Return the run with the K that its budget gives. Under a deadline, H is the mean client's."""
    return _fit(spec, described).spec if spec.timing.is_watched or spec.timing.T else spec


def with_values(cell: Cell, values: Mapping[str, Any], described: Description) -> Cell:
    """Return the cell with these keys set, given the description of its first instance."""
    first = fitted(cell.spec.with_values(values), described)
    return cell.with_specs(
        lambda spec: first.model_copy(update={"problem": spec.problem, "row_noise": spec.row_noise})
    )


def require_fit(spec: RunSpec, described: Description) -> None:
    """Raise `KeyFault` if the run could not get anywhere, or would be too long."""
    spec, rounds, counts, clock, rhythm = _fit(spec, described)
    timing, deadline = spec.timing, spec.algorithm().round_scheduler.fixed_seconds
    quickest = float(clock.turn_seconds(counts).min()) if clock else 0.0
    if clock and deadline and not clock.samples_within(deadline).any():
        raise KeyFault(
            "deadline",
            f"no client fits a sample into {deadline:g} s. The fastest needs {quickest:.6g} s for a turn with one.",
        )
    if timing.T and rounds < 1:
        key = "deadline" if deadline else "H"
        raise KeyFault(
            key, f"gives {counted(spec.H, 'sample')} a round, which is more than T ({timing.T:,})"
        )
    if timing.seconds and rhythm and (rounds < 1 or quickest > timing.seconds * AN_INSTANT):
        length = duration(max(rhythm.seconds, quickest))
        size = "" if deadline else f" of H = {spec.H:,}"
        tuning = " and its fine-tuning" * bool(spec.algorithm().personal.final_samples)
        raise KeyFault(
            (),
            f"cannot fit a round{size}{tuning} into `seconds: {timing.seconds:g}`, since a round takes about {length}",
        )
    availability = timing.availability
    if (
        availability.online_share < 1
        and availability.chance_to_stay(quickest) < _LEAST_CHANCE_TO_STAY
    ):
        raise KeyFault(
            (),
            f"takes at least {duration(quickest)} for a turn, and under this `availability` "
            "hardly any client stays online for so long",
        )
    require_drawable(counts, rounds)


def require_drawable(counts: Ints, rounds: float) -> None:
    """Refuse rounds of so many samples that a client's stream would run out."""
    if rounds * int(counts.max()) > MAX_SAMPLE_INDEX:
        raise KeyFault(
            (), f"the busiest client would draw more than the limit of {MAX_SAMPLE_INDEX:,} samples"
        )


def _fit(spec: RunSpec, described: Description) -> _Fit:
    algorithm, timing, rounds = spec.algorithm(), spec.timing, float(spec.K)
    scheduler, found = algorithm.round_scheduler, dict[str, Any]()
    spec = spec.with_timing(span=None)
    roster, rhythm = spec.roster(algorithm, described), None
    if roster.clock and (own := scheduler.own_counts(roster.clock)) is not None:
        spec = spec.model_copy(update={"H": round(own.mean())})
        found["equal_work"] = not np.ptp(own)
    first = spec.first_round(described, "", np.zeros(1, int), np.ones(1))
    if roster.clock and timing.is_watched:
        rhythm = scheduler.rhythm(roster, first)
        found["hears_all"] = rhythm.hears_all
    if timing.T:
        samples = first.counts.mean() if scheduler.fixed_seconds else spec.H
        rounds = timing.T / (samples * (rhythm.work if rhythm else 1))
    if timing.seconds and roster.clock and rhythm:
        rounds = max(roster.clock.end, 0) / rhythm.seconds
        is_steady = rhythm.is_steady and (scheduler.fixed_seconds or not timing.instances_differ)
        found["span"] = rounds if is_steady and rounds * AN_INSTANT >= 1 else None
    rounds = math.floor(min(rounds * AN_INSTANT, 2.0**62))
    spec = spec.with_timing(**found).model_copy(update={"K": max(rounds, 1)})
    return _Fit(spec, rounds, first.counts, roster.clock, rhythm)
