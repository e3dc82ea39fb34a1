"""Where a run's results go, so that none are ever lost silently."""

import itertools
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from fedbatch.base.errors import InputError
from fedbatch.base.files import widest_mode
from fedbatch.base.progress import Status, Watcher
from fedbatch.results.folder import REPORT, SUMMARY
from fedbatch.results.ownership import Manifest

_DRAFT, _LOCK = ".fedbatch-draft", ".fedbatch-lock"


@dataclass(frozen=True)
class Output:
    """What a run is going to write."""

    fingerprint: str
    """A digest that is equal for runs that write the same results."""
    names: list[str]
    overwrite: bool

    def may_replace(self, held: Manifest) -> bool:
        """Return whether it may replace whatever results a folder holds."""
        same = held.fingerprint == self.fingerprint and not held.scenario_was_edited
        return self.overwrite or same or not held.holds_results


@dataclass(frozen=True)
class Destination:
    folder: Path
    cache: Path
    output: Output

    @contextmanager
    def drafting(self) -> Iterator[Path]:
        """Yield a folder to write into. The old results stay until all the new ones are written.

        The report is no part of this. It comes afterwards, so that its failure loses nothing.
        """
        draft, names = self.folder / _DRAFT, [name for name in self.output.names if name != REPORT]
        shutil.rmtree(draft, ignore_errors=True)
        try:
            yield draft
            manifest = Manifest.read(self.folder)
            manifest.require_room(names)
            for name in names:
                with suppress(OSError):  # some file systems have no modes
                    mode = (draft / name).stat().st_mode & widest_mode(self.folder / name)
                    (draft / name).chmod(mode)
            differs = self.output.overwrite or manifest.fingerprint != self.output.fingerprint
            if manifest.holds_results and differs:
                manifest.remove_all()  # exports too, which would show the old numbers
            manifest.fingerprint = self.output.fingerprint
            for name in names:
                manifest.note(name, draft)
            manifest.save()
            for name in sorted(names, key=SUMMARY.__eq__):
                (self.folder / name).parent.mkdir(exist_ok=True)
                (draft / name).replace(self.folder / name)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


@contextmanager
def named_folder(folder: Path, output: Output, watcher: Watcher) -> Iterator[Destination]:
    """Claim the user's `--out`. A second run into it waits for the first."""

    def check() -> None:
        held = Manifest.read(folder)
        held.require_room(output.names)
        if not output.may_replace(held):
            raise InputError(
                f"{folder} holds results of another scenario, data file, runtime or version, "
                "or an edited scenario.yaml. "
                "Choose another folder, or add --overwrite to replace them."
            )

    if not (folder / _DRAFT).exists():  # or another run is moving its files in
        check()
    lock = _lock(folder)
    while not _acquired(lock, 0.5):
        watcher(Status(f"Waiting for another run in {folder}"))
    try:
        check()
        yield Destination(folder, folder / ".cache", output)
    finally:
        lock.release()


@contextmanager
def numbered_folder(parent: Path, name: str, output: Output) -> Iterator[Destination]:
    """Claim the first free one of NAME, NAME-2, ... They share a cache, so an edit reuses work."""

    def is_free(folder: Path) -> bool:
        held = Manifest.read(folder)
        return output.may_replace(held) and not held.in_the_way(output.names)

    for count in itertools.count(1):
        folder = parent / (name if count == 1 else f"{name}-{count}")
        if not is_free(folder) or not _acquired(lock := _lock(folder), 0):
            continue
        try:
            if is_free(folder):
                yield Destination(folder, parent / ".cache", output)
                return
        finally:
            lock.release()


def _lock(folder: Path) -> FileLock:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _LOCK).touch()
    except OSError as error:
        raise InputError(f"cannot write results to {folder}: {error.strerror}") from None
    return FileLock(folder / _LOCK)


def _acquired(lock: FileLock, seconds: float) -> bool:
    with suppress(Timeout):
        lock.acquire(timeout=seconds)
    return lock.is_locked
