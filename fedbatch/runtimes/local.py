"""The local runtime: blocks on threads, which call the clients directly."""

import os
import threading
from collections.abc import Iterator
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from functools import lru_cache
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from clients.cohorts.cohort import Cohort
from clients.kernels.jit import is_compiling
from clients.protocol.replies import Description
from clients.support.files import require_unchanged
from fedbatch.base.progress import Reading, Status, Watcher, unwatched
from fedbatch.engine.blocks import block_rounds, nanoseconds_a_round, split_into_blocks
from fedbatch.engine.cache import Cache
from fedbatch.engine.following import Follower
from fedbatch.engine.jobs import Job
from fedbatch.engine.outcomes import Assembly, Outcome
from fedbatch.engine.teams import form_teams, take_turns
from fedbatch.engine.trajectory import Trajectory
from fedbatch.experiment.cells import RunSpec
from fedbatch.experiment.problems.cohorts import whole_cohort
from fedbatch.runtimes.spare_cores import SpareCores
from fedbatch.scenario.problem import Problem


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Running(NamedTuple):
    trajectory: Trajectory
    lock: threading.Lock
    """The lock that is held while the trajectory changes."""


class LocalRuntime:
    def __init__(
        self,
        cache: Cache | None = None,
        watcher: Watcher = unwatched,
        threads: int | None = None,
        built: dict[Problem, Cohort] | None = None,
    ) -> None:
        """It builds the clients of any problem that is not among the `built`."""
        self.cache = cache or Cache(None, "local")
        self.watcher, self.threads = watcher, threads or usable_cores()
        self._lock = threading.Lock()
        self._given, self._built = built or {}, lru_cache(maxsize=16)(whole_cohort)

    def cohort(self, spec: RunSpec) -> Cohort:
        with self._lock:
            built = self._given.get(spec.problem) or self._built(spec.problem)
        require_unchanged(spec.digests)
        return built

    def describe(self, specs: list[RunSpec]) -> list[Description]:
        return [self.cohort(spec).describe() for spec in specs]

    def teams(self, blocks: list[Job]) -> list[list[int]]:
        return form_teams(blocks, self.threads)

    def rounds(self, running: Running) -> Iterator[None]:
        """Run a block to its end, and yield whenever it may be stopped."""
        cohort = self.cohort(running.trajectory.job.spec)
        cohort.spread = self.spare.map
        return block_rounds(running.trajectory, cohort, self.keep, running.lock)

    def keep(self, trajectory: Trajectory) -> None:
        """Save a block, unless the user's code may have read a file that has changed since."""
        require_unchanged(trajectory.job.spec.digests)
        self.cache.save(trajectory)

    def execute(self, stage: str, jobs: list[Job]) -> list[Outcome]:
        names = [job.identity for job in jobs]
        assemblies = {name: Assembly(job) for name, job in zip(names, jobs, strict=True)}
        work = [
            (block, name) for name, a in assemblies.items() for block in split_into_blocks(a.job)
        ]
        costs = [block.lanes * block.spec.K * nanoseconds_a_round(block) for block, _ in work]
        shares_done, follower = [0.0] * len(work), Follower(jobs)
        under_way: dict[int, Running] = {}
        leading: dict[str, Running] = {}
        stopping, self.spare = threading.Event(), SpareCores(self.threads)
        self.spare.blocks_left = len(work)

        def run(index: int) -> Iterator[None]:
            block, name = work[index]
            trajectory = self.cache.resume(block)
            running = under_way[index] = Running(trajectory, threading.Lock())
            if name in follower.cells and block.offset == block.trials.start == 0:
                leading[name] = running
            for _ in () if trajectory.done else self.rounds(running):
                shares_done[index] = 1 - trajectory.exchanges_left / block.spec.exchanges
                if stopping.is_set():
                    raise CancelledError
                yield
            shares_done[index] = 1.0
            with self._lock:
                assemblies[name].add(block, trajectory.outcome)
                self.spare.blocks_left -= 1
                del under_way[index]

        def new_readings() -> Iterator[Reading]:
            for name, (trajectory, lock) in list(leading.items()):
                with lock:
                    yield from follower.new_readings(name, trajectory)
                    if trajectory.done:
                        del leading[name]

        pool = ThreadPoolExecutor(self.threads)
        try:
            with threadpool_limits(1):
                pending = {
                    pool.submit(
                        take_turns, [work[index][0] for index in team], list(map(run, team))
                    )
                    for team in self.teams([block for block, _ in work])
                }
                while pending:
                    finished, pending = wait(pending, 0.2, FIRST_EXCEPTION)
                    for future in finished:
                        future.result()
                    done = sum(map(float.__mul__, shares_done, costs)) / sum(costs)
                    detail = "compiling kernels, on first use only" if is_compiling() else ""
                    self.watcher(Status(stage, done, detail, list(new_readings())))
        except KeyboardInterrupt:
            for trajectory, lock in list(under_way.values()):
                with lock:  # a round that is under way is not waited for
                    self.keep(trajectory)
            raise
        finally:
            stopping.set()
            for threads in (pool, self.spare.pool):
                threads.shutdown(wait=False, cancel_futures=threads is pool)
        return [assemblies[name].outcome for name in names]
