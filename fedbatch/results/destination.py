"""Where a run's results go, so that none are ever lost silently."""

import itertools
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from fedbatch.errors import InputError
from fedbatch.files import write_atomically
from fedbatch.progress import Status, Watcher
from fedbatch.results.folder import FILES, STATE_DICTS, SUMMARY

_FINGERPRINT = ".fingerprint"


@dataclass(frozen=True)
class Destination:
    folder: Path
    cache: Path
    fingerprint: str

    @property
    def holds_this_run(self) -> bool:
        marker = self.folder / _FINGERPRINT
        return marker.is_file() and marker.read_bytes() == self.fingerprint.encode()

    @property
    def is_free(self) -> bool:
        """Whether it holds nothing to lose: no results, or those that this run will write again."""
        return self.holds_this_run or not any((self.folder / name).exists() for name in FILES)

    @contextmanager
    def drafting(self) -> Iterator[Path]:
        """A folder to write into. The old results stay until all the new ones are written."""
        draft = self.folder / ".draft"
        shutil.rmtree(draft, ignore_errors=True)
        try:
            yield draft
            for name in () if self.holds_this_run else FILES:
                (self.folder / name).unlink(missing_ok=True)
            shutil.rmtree(self.folder / STATE_DICTS, ignore_errors=True)
            write_atomically(self.folder / _FINGERPRINT, self.fingerprint)
            for path in sorted(draft.iterdir(), key=lambda path: path.name == SUMMARY):
                path.replace(self.folder / path.name)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


@contextmanager
def named_folder(
    folder: Path, fingerprint: str, overwrite: bool, watcher: Watcher
) -> Iterator[Destination]:
    """The user's `--out`. A second run into it waits for the first."""
    destination = Destination(folder, folder / ".cache", fingerprint)

    def check() -> None:
        if not (
            destination.is_free or (folder / _FINGERPRINT).exists() or (folder / SUMMARY).exists()
        ):
            own = next(name for name in FILES if (folder / name).exists())
            raise InputError(
                f"{folder / own} is not a result, and would be replaced. Choose another folder."
            )
        if not (overwrite or destination.is_free):
            raise InputError(
                f"{folder} holds results of another scenario, data file, runtime or version. "
                "Choose another folder, or add --overwrite to replace them."
            )

    check()
    lock = _lock(folder)
    while not _acquired(lock, 0.5):
        watcher(Status(f"Waiting for another run in {folder}"))
    try:
        check()
        yield destination
    finally:
        lock.release()


@contextmanager
def numbered_folder(
    parent: Path, name: str, fingerprint: str, overwrite: bool
) -> Iterator[Destination]:
    """The first free one of NAME, NAME-2, ... They share a cache, so an edit reuses what it can."""
    for count in itertools.count(1):
        folder = parent / (name if count == 1 else f"{name}-{count}")
        destination = Destination(folder, parent / ".cache", fingerprint)
        if not (overwrite or destination.is_free) or not _acquired(lock := _lock(folder), 0):
            continue
        try:
            if overwrite or destination.is_free:
                yield destination
                return
        finally:
            lock.release()


def _lock(folder: Path) -> FileLock:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / ".lock").touch()
    except OSError as error:
        raise InputError(f"cannot write results to {folder}: {error.strerror}") from None
    return FileLock(folder / ".lock")


def _acquired(lock: FileLock, seconds: float) -> bool:
    with suppress(Timeout):
        lock.acquire(timeout=seconds)
    return lock.is_locked
