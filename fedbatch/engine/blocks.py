"""Running a block of lanes from start to end, with all the clients in this process."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from clients.cohorts.cohort import Cohort
from clients.objectives._keys import Workload
from fedbatch.engine.jobs import Job
from fedbatch.engine.trajectory import Trajectory

_NANOSECONDS_A_CALL = 4e6
"""The work for each kernel call at which Python's share of a round is small."""
_ASYNCHRONOUS = 4
"""How many times as much Python an asynchronous round has, since each turn has a model of its own."""
_VALUES_IN_CACHE = 2**17
MOST_VALUES = 2**22
"""The most numbers that the server should hold for a block."""
_PACK = 32
_CHECKPOINT_SECONDS = 20


def nanoseconds_a_round(job: Job) -> float:
    """Return a rough cost of one lane's round."""
    problem = job.spec.problem
    work = Workload(
        job.dim,
        job.spec.H,
        rows=job.description.rows.mean() if problem.batch_size == "full" else problem.batch_size,
        draws_at_once=problem.sampling == "fast" and problem.noise.kind == "gaussian",
        takes_steps=not job.spec.algorithm().solver.sends_gradient,
    )
    return job.spec.turns_a_round * problem.objective.nanoseconds(work)


def split_into_blocks(job: Job) -> list[Job]:
    """Return the same blocks whatever the number of workers, so that cached ones serve any rerun."""
    algorithm = job.spec.algorithm()
    turns = algorithm.round_scheduler.turns_a_round(job.spec.participants)
    if job.spec.problem.objective.traits.is_expensive:
        stacked = min(job.description.turns_at_once // turns, _PACK)
        return job.split(max(stacked, 1))
    if algorithm.runs_lane_by_lane:  # each has a thread
        return job.split(_PACK)
    widest = job.lane_width
    if drawn := job.spec.problem.population:  # each trial has a training set to hold
        widest = max(widest, drawn.n * getattr(drawn, "dim", 1) // 16)
    work, values = _NANOSECONDS_A_CALL, _VALUES_IN_CACHE
    if algorithm.round_scheduler.is_asynchronous:
        work, values = _ASYNCHRONOUS * work, MOST_VALUES
    lanes = min(work / nanoseconds_a_round(job), values / widest)
    # A kernel takes up to 32 lanes of one client at a time, so a client should be in about that many.
    filling = min(_PACK * job.M / turns, MOST_VALUES / widest)
    fewest = 1 if algorithm.has_own_models else _PACK  # those are M models a lane
    return job.split(2 ** int(math.log2(max(lanes, filling, fewest))))


def block_rounds(
    trajectory: Trajectory,
    cohort: Cohort,
    checkpoint: Callable[[Trajectory], None] = lambda _: None,
    between_rounds: AbstractContextManager[Any] = nullcontext(),  # noqa: B008
) -> Iterator[None]:
    """Run a trajectory to its end, with checkpoints on the way, and yield after each round.

    The trajectory changes only inside `between_rounds`, which may be a lock.
    """
    saved_at = time.monotonic()
    while not trajectory.done:
        requests = trajectory.requests()
        replies = {name: cohort.answer(request) for name, request in requests.items()}
        with between_rounds:
            trajectory.advance(replies)
            if trajectory.done or time.monotonic() - saved_at > _CHECKPOINT_SECONDS:
                checkpoint(trajectory)
                saved_at = time.monotonic()
        yield


def run_block(trajectory: Trajectory, cohort: Cohort) -> None:
    for _ in block_rounds(trajectory, cohort):
        pass
