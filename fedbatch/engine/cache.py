"""Finished blocks and checkpoints. Deleting them loses time and nothing else."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from clients.support.file_access import FileAccess
from fedbatch.base.build import build_id
from fedbatch.base.files import replacing
from fedbatch.engine import codec
from fedbatch.engine.jobs import Job
from fedbatch.engine.timed import trajectory_of
from fedbatch.engine.trajectory import Trajectory
from fedbatch.experiment.reads import Reads

_CHECKSUM_BYTES = 32


@contextmanager
def cache_for(folder: Path, fingerprint: str, recompute: bool) -> Iterator[Path]:
    """Yield the folder of a run's blocks.

    A run that must recompute gets a folder of its own, which lets it resume too. Once it has
    finished, its blocks replace the older ones.
    """
    if not recompute:
        yield folder
        return
    own = folder / f"anew-{fingerprint[:16]}"
    own.mkdir(parents=True, exist_ok=True)
    yield own
    for block in own.iterdir():
        block.replace(folder / block.name)
    own.rmdir()


class Cache:
    def __init__(self, folder: Path | None, runtime: str, reads: Reads | None = None) -> None:
        """Without a folder nothing is kept. Each runtime has entries of its own.

        Give the plan's `reads` only if all of the users' code runs in this process.
        """
        self.folder, self.runtime, self.reads = folder, runtime, reads

    def resume(self, job: Job) -> Trajectory:
        """Return the job at its last checkpoint, or else at the end of a shorter run, or its start."""
        if not self._knows_inputs(job):
            return trajectory_of(job)
        saved = self._read(self._path(job.identity))
        lineage = None if saved and saved.outcome else job.lineage
        return trajectory_of(job, saved, self._read(self._path(lineage)) if lineage else None)

    def save(self, trajectory: Trajectory) -> None:
        job, saved = trajectory.job, trajectory.saved
        last, saved.last = saved.last, None
        if self._knows_inputs(job) and (
            trajectory.done or not trajectory.server.algorithm.runs_lane_by_lane
        ):
            if last:
                self._write(self._path(str(job.lineage)), last)
            self._write(self._path(job.identity), saved)
        elif self.folder:  # a server stays until its launcher removes the folder
            self.folder.mkdir(parents=True, exist_ok=True)

    def resume_together(self, jobs: list[Job]) -> tuple[list[Trajectory], list[tuple[int, ...]]]:
        """Return jobs that share one checkpoint, and the clients that each of their rounds has lacked."""
        stored = self._read(path) if (path := self._shared_path(jobs)) else None
        saved, absent = stored or ([None] * len(jobs), [])
        return list(map(trajectory_of, jobs, saved)), absent

    def save_together(self, trajectories: list[Trajectory], absent: list[tuple[int, ...]]) -> None:
        if path := self._shared_path([each.job for each in trajectories]):
            self._write(path, ([replace(each.saved, last=None) for each in trajectories], absent))
        elif self.folder:
            self.folder.mkdir(parents=True, exist_ok=True)

    def _shared_path(self, jobs: list[Job]) -> Path | None:
        if not all(
            self._knows_inputs(j) and not j.spec.algorithm().runs_lane_by_lane for j in jobs
        ):
            return None
        return (
            self._path(f"together {[(job.stage, job.identity) for job in jobs]}") if jobs else None
        )

    def remember(self, job: Job, identity: str, compute: Callable[[], Any]) -> Any:
        """Return plain data about a job that is kept under this identity, or else compute it."""
        value = self._read(self._path(identity)) if self._knows_inputs(job) else None
        if value is None:
            value = compute()
            if self._knows_inputs(job):
                self._write(self._path(identity), value)
        return value

    def _knows_inputs(self, job: Job) -> bool:
        """Return whether there is a folder, and the job's identity covers all that its code read."""
        if not self.folder or job.spec.access is FileAccess.UNKNOWN:
            return False
        return job.spec.access is FileAccess.NONE or bool(self.reads and self.reads.hold())

    def _path(self, identity: str) -> Path:
        assert self.folder
        name = f"{build_id()} {self.runtime} {identity}"
        return self.folder / hashlib.sha256(name.encode()).hexdigest()[:32]

    @staticmethod
    def _write(path: Path, saved: Any) -> None:
        content = codec.encode(saved)
        with replacing(path, durable=False) as file:  # the checksum catches a torn file
            file.write(hashlib.sha256(content).digest())
            file.write(content)

    @staticmethod
    def _read(path: Path) -> Any:
        stored = path.read_bytes() if path.exists() else b""
        checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        return codec.decode(content) if hashlib.sha256(content).digest() == checksum else None
