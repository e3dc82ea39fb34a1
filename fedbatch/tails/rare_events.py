"""Subset simulation through the product's own strategies and clients."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from clients.cohorts.cohort import Cohort
from clients.protocol.requests import Request, Train, TrainingSets
from clients.support import streams
from clients.support.arrays import Floats, Ints
from fedbatch.engine.blocks import nanoseconds_a_round, run_block
from fedbatch.engine.jobs import Job
from fedbatch.engine.trajectory import Trajectory
from fedbatch.experiment.planned import PlannedCell
from fedbatch.experiment.rare_runs import blocks_of
from fedbatch.metrics.metric import MEAN_GRADIENT_NORM, Metric
from fedbatch.tails.subset_simulation import Counters, Effort, Estimate, repeat, run_together

_WORTH_A_THREAD = 1.5e5
"""With fewer nanoseconds a round, threads would only wait for Python."""
_MOST_VALUES = 2**22


class _Redrawn(Trajectory):
    """Runs in which each example, each round's server and each client's round has its own trial."""

    def __init__(self, job: Job, counters: Counters) -> None:
        of_rounds = job.spec.K * (job.M + 1)
        self.rounds = counters[:, -of_rounds:].reshape(len(counters), job.spec.K, -1)
        self.examples = counters[:, 1:-of_rounds].astype(np.int64)
        super().__init__(job)

    def requests(self, away: tuple[int, ...] = ()) -> dict[str, Request]:
        if self.saved.round == self.job.spec.K:
            return super().requests()
        trials = self.rounds[:, self.saved.round].astype(np.int64)
        self.server = replace(
            self.server, first=replace(self.server.first, trials=trials[:, 0].copy())
        )
        requests = super().requests()
        train = requests["train"]
        assert isinstance(train, Train)
        samples = replace(train.samples, client_trials=trials[:, 1:])
        return requests | {"train": replace(train, samples=samples)}

    def _training_sets(self, lanes: int) -> TrainingSets | None:
        sets = super()._training_sets(lanes)
        return sets and replace(sets, trials=self.examples[:lanes])


@dataclass(frozen=True)
class RareEvents:
    """An estimator of the far quantiles of one metric of a cell, over all its instances."""

    planned: PlannedCell
    metric: Metric
    """The metric as runs record it. Its errors are estimated, so that lower is better."""
    optima: Sequence[float]
    """What to take off the metric in each instance."""
    cohort: Callable[[int], Cohort]
    threads: int

    def estimates(
        self,
        steps: Sequence[float],
        deltas: Sequence[float],
        effort: Effort,
        purpose: str,
        progress: Callable[[float], None] = lambda _: None,
    ) -> list[Estimate]:
        """Return those of one repeat at each step. They do not depend on the threads."""
        stream = f"{self.planned.cell.seed}/{purpose}"
        blocks = blocks_of(self.planned.cell.spec, self.planned.info.M)
        repeats = [
            repeat(
                blocks, deltas, effort, np.random.default_rng(streams.stream_key(stream, str(n)))
            )
            for n in range(len(steps))
        ]
        cohorts = list(map(self.cohort, range(len(self.optima))))
        done, total = 0, len(steps) * effort.total(min(deltas))

        def errors_of(counters: Counters, of_repeat: Ints) -> Floats:
            nonlocal done
            instances, errors = counters[:, 0] % len(cohorts), np.empty(len(counters))
            own_steps = np.array(steps)[of_repeat]

            def run(block: tuple[int, Ints]) -> None:
                instance, lanes = block
                job = self._job(instance, stream, own_steps[lanes])
                trajectory = _Redrawn(job, counters[lanes])
                run_block(trajectory, cohorts[instance])
                errors[lanes] = trajectory.outcome.errors(self.metric)[:, 0] - self.optima[instance]

            work = [
                (instance, lanes)
                for instance in np.unique(instances).tolist()
                for lanes in self._split(np.flatnonzero(instances == instance))
            ]
            list(pool.map(run, work))
            done += len(counters)
            progress(min(done / total, 1))
            return errors

        pool = ThreadPoolExecutor(self.threads)
        try:
            with threadpool_limits(1):
                return run_together(repeats, errors_of)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _job(self, instance: int, stream: str, steps: Floats) -> Job:
        return Job(
            self.planned.cell.specs[instance],
            self.planned.infos[instance].description,
            stream,
            {"step": tuple(steps.tolist())},
            range(1),
            every_gradient=self.metric == MEAN_GRADIENT_NORM,
            roles=self.metric.roles,
            scores_only=True,
        )

    def _split(self, lanes: Ints) -> list[Ints]:
        job = self._job(0, "", np.ones(1))
        busy = min(self.threads, len(lanes) * nanoseconds_a_round(job) / _WORTH_A_THREAD)
        count = max(int(busy), len(lanes) * job.lane_width // _MOST_VALUES + 1)
        return np.array_split(lanes, min(count, len(lanes)))
