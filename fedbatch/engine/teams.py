"""Teams: blocks that draw the same noise, and take their rounds in turn so that it is drawn once."""

import math
from collections.abc import Hashable, Iterator
from contextlib import nullcontext
from itertools import zip_longest

from clients.cohorts.kept_noise import MOST_VALUES, keeping_noise
from fedbatch.engine.jobs import Job

_MOST_MEMBERS = 8
"""All of a team are in memory at once, and a further member would save little."""


def _draws(block: Job) -> Hashable:
    """Return what blocks with the same draws have in common, or None if theirs are not worth keeping."""
    spec, algorithm = block.spec, block.spec.algorithm()
    if (
        spec.problem.noise.kind == "none"
        or spec.problem.objective.traits.is_expensive
        or algorithm.runs_lane_by_lane
        or algorithm.round_scheduler.is_asynchronous
        or len(block.trials) * block.M * spec.H * block.dim > MOST_VALUES
    ):
        return None
    return spec.problem, block.stream, block.trials, spec.H


def form_teams(blocks: list[Job], threads: int) -> list[list[int]]:
    """Return each team's places in `blocks`. Teams stay small enough for every thread to have one."""
    most = min(math.ceil(len(blocks) / threads), _MOST_MEMBERS)
    teams: list[list[int]] = []
    forming: dict[Hashable, list[int]] = {}
    for index, draws in enumerate(map(_draws, blocks)):
        if draws is None or len(forming.get(draws, ())) in (0, most):
            teams.append([])
            forming[draws] = teams[-1]
        forming[draws].append(index)
    return teams


def take_turns(team: list[Job], rounds: list[Iterator[None]]) -> None:
    """Run each member's `rounds` to their end, one round of each at a time."""
    first = team[0]
    repeats = sum(block.configurations for block in team) > 1 and _draws(first)
    with keeping_noise(first.stream, len(first.trials), first.spec.H) if repeats else nullcontext():
        for _ in zip_longest(*rounds):
            pass
