"""Finished blocks and checkpoints. Deleting them loses time and nothing else."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fedbatch.base.build import build_id
from fedbatch.base.files import replacing
from fedbatch.study import codec
from fedbatch.study.cells import Job
from fedbatch.study.trajectory import Trajectory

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
    def __init__(self, folder: Path | None, runtime: str) -> None:
        """Without a folder nothing is kept. No runtime passes another's numbers off as its own."""
        self.folder, self.runtime = folder, runtime

    def resume(self, job: Job) -> Trajectory:
        """From where the job was last saved, or else from its beginning."""
        return Trajectory(job, self._read(self._path(job, self.folder)) if self.folder else None)

    def save(self, trajectory: Trajectory) -> None:
        if self.folder:
            content = codec.encode(trajectory.saved)
            path = self._path(trajectory.job, self.folder)
            with replacing(path, durable=False) as file:  # the checksum catches a torn file
                file.write(hashlib.sha256(content).digest())
                file.write(content)

    def _path(self, job: Job, folder: Path) -> Path:
        name = f"{build_id()} {self.runtime} {job.identity}"
        return folder / hashlib.sha256(name.encode()).hexdigest()[:32]

    @staticmethod
    def _read(path: Path) -> Any:
        stored = path.read_bytes() if path.exists() else b""
        checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        return codec.decode(content) if hashlib.sha256(content).digest() == checksum else None
