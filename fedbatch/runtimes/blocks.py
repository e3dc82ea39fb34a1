"""Running a block of lanes from start to end, with all the clients in this process."""

import math
import time
from collections.abc import Callable

from clients.cohort import Cohort
from fedbatch.study.cells import Job
from fedbatch.study.trajectory import Trajectory

_NANOSECONDS_A_CALL = 4e6
"""Enough work for each kernel call that Python's share of a round is small."""
_VALUES_IN_CACHE = 2**17
_CHECKPOINT_SECONDS = 20


def nanoseconds_a_round(job: Job) -> float:
    """A rough cost of one lane's round."""
    problem, H = job.course.problem, job.course.H
    if problem.has_rows:
        rows = (
            job.description["rows"].mean() if problem.batch_size == "full" else problem.batch_size
        )
        if problem.objective.kind == "torch":
            return job.course.participants * H * (1.5e5 + job.dim * (1 + rows / 10))
        return job.M * (job.dim / 2 + H * rows * (20 + min(job.dim, 100) / 4))
    per_gradient = job.dim * (1 + job.dim / 50)
    if problem.sampling == "fast" and problem.noise.kind == "gaussian":
        return (
            job.M
            * per_gradient
            * (1 if job.course.strategy().minibatch_size(job.M) else 2 + H / 12)
        )
    return job.M * per_gradient * H


def split_into_blocks(job: Job) -> list[Job]:
    """The same blocks whatever the number of workers, so that cached ones serve any rerun."""
    if job.course.problem.objective.kind == "torch":
        return job.split(1)
    widest = job.lane_width
    if drawn := job.course.problem.population:  # each trial has a training set to hold
        widest = max(widest, drawn.n * getattr(drawn, "dim", 1) // 16)
    lanes = min(_NANOSECONDS_A_CALL / nanoseconds_a_round(job), _VALUES_IN_CACHE / widest)
    return job.split(max(32, 2 ** int(math.log2(max(lanes, 1)))))


def run_block(
    trajectory: Trajectory,
    cohort: Cohort,
    checkpoint: Callable[[Trajectory], None],
    after_round: Callable[[], None],
) -> None:
    saved_at = time.monotonic()
    while not trajectory.done:
        requests = trajectory.requests()
        trajectory.advance({name: cohort.answer(request) for name, request in requests.items()})
        if trajectory.done or time.monotonic() - saved_at > _CHECKPOINT_SECONDS:
            checkpoint(trajectory)
            saved_at = time.monotonic()
        after_round()
