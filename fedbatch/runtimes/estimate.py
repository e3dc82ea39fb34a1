"""How long a plan will take in this process, from timing a little of its real work."""

import math
import time
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from clients.cohorts.cohort import Cohort
from clients.support.plugins import blaming
from fedbatch.engine.blocks import nanoseconds_a_round, split_into_blocks
from fedbatch.engine.jobs import Job
from fedbatch.engine.trajectory import Trajectory
from fedbatch.experiment.plan import Plan
from fedbatch.experiment.planned import PlannedCell
from fedbatch.experiment.problems.cohorts import whole_cohort
from fedbatch.experiment.rare_runs import EFFORT, REPEATS, out_of_reach
from fedbatch.runtimes.local import usable_cores
from fedbatch.tuning.stages import final_job, tuner_of

_CELLS_TIMED = 6
_LONGEST_ROUND_SECONDS = 0.1
_SECONDS_A_TIMING = 0.02
_TINY_STEP = 1e-6


def local_seconds(plan: Plan) -> float:
    """Return the time of the rounds. A few cells are timed, and the rest go by their rough costs."""
    cells, cohort_of = plan.planned_cells, cache(whole_cohort)
    rough = np.array(
        [sum(job.lanes * job.spec.K * nanoseconds_a_round(job) for job in _jobs(c)) for c in cells]
    )
    groups = np.array_split(np.argsort(rough), min(len(cells), _CELLS_TIMED))
    work, longest = 0.0, 0.0
    with threadpool_limits(1), blaming(plan.digests):
        for group in groups:
            planned = cells[timed := group[len(group) // 2]]
            cohort = cohort_of(planned.cell.spec.problem)
            costs = [
                (_seconds(blocks[0], cohort), len(blocks))
                for blocks in map(split_into_blocks, _jobs(planned))
            ]
            measured = sum(seconds * count for seconds, count in costs)
            work += measured * rough[group].sum() / rough[timed]
            longest = max(longest, sum(seconds for seconds, _ in costs))
    return max(work / usable_cores(), longest)


def _jobs(planned: PlannedCell) -> list[Job]:
    """Return a job as large as each stage of a cell, over all its instances."""
    cell, tuner = planned.cell, tuner_of(planned.cell)
    final = final_job(cell, planned.info.description, {"step": cell.step or _TINY_STEP})
    sizes = [size for size in tuner.sizes if size] if tuner else []
    if deltas := out_of_reach(planned.scenario):
        sizes.append(REPEATS * EFFORT.total(min(deltas)))
    stages = [
        replace(final, trials=range(size), curve_trials=0, every_gradient=False, twins=False)
        for size in sizes
    ]
    return [*stages, replace(final, trials=range(cell.trials * len(cell.specs)))]


def _seconds(block: Job, cohort: Cohort) -> float:
    """Return the time of one block, from a few of its rounds with fewer samples if they are long."""
    spec = block.spec
    share = min(_LONGEST_ROUND_SECONDS * 1e9 / (block.lanes * nanoseconds_a_round(block)), 1)
    short = spec.model_copy(update={"H": math.ceil(spec.H * share), "K": 2**20})
    short = short.with_timing(seconds=None, span=None)
    longer = (
        1 if spec.algorithm().round_scheduler.fixed_seconds else spec.H / short.H
    )  # a deadline sets the samples
    trajectory = Trajectory(replace(block, spec=short, curve_trials=0))
    times: list[float] = []
    while len(times) < 3 or (sum(times[1:]) < _SECONDS_A_TIMING and len(times) < 50):
        start = time.perf_counter()
        trajectory.advance(
            {name: cohort.answer(asked) for name, asked in trajectory.requests().items()}
        )
        times.append(time.perf_counter() - start)
    lanes, start = min(block.lanes, 32), time.perf_counter()
    evaluation: Any = trajectory.evaluation(
        trajectory.snapshot(trajectory.state.arrays["x"], lanes)
    )
    cohort.answer(evaluation)
    a_lane = (time.perf_counter() - start) / lanes
    evaluated = (
        block.lanes + 1 + block.curve_lanes * len(block.curve_rounds) * (not block.every_gradient)
    )
    return float(np.median(times[1:])) * spec.K * longer + a_lane * evaluated
