"""Following the first trial of each cell while it runs."""

from collections.abc import Iterator

from fedbatch.base.progress import Reading
from fedbatch.engine.jobs import Job
from fedbatch.engine.trajectory import Trajectory


class Follower:
    """The readings of a stage's jobs, each given once."""

    def __init__(self, jobs: list[Job]) -> None:
        self.cells: dict[str, list[int]] = {}
        for job in jobs:
            if job.cell is not None:
                self.cells.setdefault(job.identity, []).append(job.cell)
        self.told: dict[str, tuple[int, int]] = {}

    def new_readings(self, identity: str, trajectory: Trajectory) -> Iterator[Reading]:
        """Yield the new readings of the job with this identity, from the block with its first lane."""
        job, saved = trajectory.job, trajectory.saved
        curves = saved.outcome.curves if saved.outcome else saved.record.curves
        points, reached = len(curves.get("loss", ())), min(saved.round, job.spec.K)
        told_points, told_round = self.told.get(identity, (0, -1))
        self.told[identity] = points, reached
        rounds = job.curve_rounds
        found = [
            (rounds[point], {name: float(values[point][0]) for name, values in curves.items()})
            for point in range(told_points, points)
        ]
        if reached != told_round and not (found and found[-1][0] == reached):
            found.append((reached, {}))
        for cell in self.cells.get(identity, ()):
            yield from (Reading(cell, index, job.spec.K, metrics) for index, metrics in found)
