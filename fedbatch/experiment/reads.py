"""The files and folders that users' code reads in this process, as Python's audit hooks tell."""

import glob
import hashlib
import os
import sys
import threading
from functools import cache
from pathlib import Path, PurePath
from types import FrameType
from typing import Any
from weakref import WeakSet

from clients.support.errors import DataError
from clients.support.files import changed, digest
from clients.support.user_code import is_our_file, is_users_file

_MOST_FILES, _MOST_BYTES = 4096, 2**31
"""Beyond these, hashing could cost more than the cache saves."""
_LISTINGS = ("os.listdir", "os.scandir")
_GLOBS = {"glob.glob": 0, "pathlib.Path.glob": 1, "pathlib.Path.rglob": 1}
"""The place of the pattern among each event's arguments."""
_UNSEEN = (
    *("os.system", "os.exec", "os.fork", "os.forkpty", "os.spawn", "os.posix_spawn"),
    *("subprocess.Popen", "socket.connect", "sqlite3.connect", "ctypes.dlopen"),
)
_EVENTS = frozenset(("open", "exec", "pickle.find_class", *_LISTINGS, *_GLOBS, *_UNSEEN))
_PLAIN_PICKLES = ("builtins", "collections", "numpy", "pandas", "torch")


class Reads:
    """What users' code has read since this was made.

    Attributes:
        files: The digest of each file, which is empty for one that was not there.
        folders: The digest of each listing.
        code: The Python files that it ran or read.
        complete: Whether those are all that it read, and none read differently a second time.
    """

    def __init__(self) -> None:
        self.files, self.folders, self.code = dict[str, str](), dict[str, str](), set[str]()
        self.complete, self._sealed = False, False

    def watch(self) -> None:
        """Take note of reads for as long as this object lives."""
        _install_hook()
        _watching.add(self)
        self.complete = True

    def seal(self) -> str:
        """Return the digest of all that was read. Any other read then makes this incomplete."""
        self._sealed = True
        listed = sorted(self.files.items()), sorted(self.folders.items())
        return hashlib.sha256(repr(listed).encode(errors="backslashreplace")).hexdigest()

    def hold(self) -> bool:
        """Return whether the sealed digest still stands for all that the code has read."""
        present = {path: known for path, known in self.files.items() if known}
        return self.complete and not changed(present)

    def _note(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec":
            self._note_code(getattr(arguments[0], "co_filename", ""))
        elif event == "pickle.find_class":  # an object of any other library may read as it likes
            self.complete &= arguments[0].partition(".")[0] in _PLAIN_PICKLES
        elif event in _GLOBS:  # a plain name after a wildcard is looked up without a listing
            parts = PurePath(os.fsdecode(arguments[_GLOBS[event]])).parts
            wild = list(map(glob.has_magic, parts))
            self.complete &= any(wild) and all(wild[wild.index(True) :])
        elif event in _UNSEEN:
            self.complete = False
        elif isinstance(arguments[0], int):  # a file that is open was noted then, but for stdin
            self.complete &= arguments[0] != 0
        elif is_users_file(path := str(Path(os.fsdecode(arguments[0] or ".")).absolute())):
            if event in _LISTINGS:
                self._keep(self.folders, path, _listing(Path(path)))
            elif not arguments[2] & (os.O_WRONLY | os.O_TRUNC):
                self._note_file(path)

    def _note_code(self, name: str) -> None:
        if name.endswith(".py") and is_users_file(name) and Path(name).is_file():
            self.code.add(os.path.normpath(Path(name).absolute()))

    def _note_file(self, path: str) -> None:
        self._note_code(path)
        file = Path(path)
        if not file.exists():
            self._keep(self.files, path, "")
        elif (
            len(self.files) < _MOST_FILES
            and file.is_file()
            and 0 < file.stat().st_size < _MOST_BYTES
        ):
            self._keep(self.files, path, digest(path))
        else:  # such as a pipe, or a file under /proc, whose size is 0
            self.complete = False

    def _keep(self, known: dict[str, str], path: str, found: str) -> None:
        self.complete &= found == (
            known.get(path) if self._sealed else known.setdefault(path, found)
        )


_watching = WeakSet[Reads]()
_noting = threading.local()


@cache
def _install_hook() -> None:
    sys.addaudithook(_audit)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS or not _watching or getattr(_noting, "now", False):
        return
    _noting.now = True
    try:
        for reads in list(_watching) if _is_users_doing(sys._getframe().f_back, event) else ():
            try:
                if reads.complete or not reads._sealed:
                    reads._note(event, arguments)
            except (OSError, ValueError, TypeError, DataError):  # the user's call will say why
                reads.complete = False
    finally:
        _noting.now = False


def _is_users_doing(frame: FrameType | None, event: str) -> bool:
    """Return whether the nearest caller outside the libraries is a user. What an import reads is not."""
    while frame:
        name = frame.f_code.co_filename
        if is_our_file(name) or (event != "exec" and name.startswith("<frozen importlib")):
            return False
        if is_users_file(name):
            return True
        frame = frame.f_back
    return False


def _listing(folder: Path) -> str:
    names = [entry.name for entry in folder.iterdir()] if folder.is_dir() else None
    return hashlib.sha256(repr(names).encode(errors="backslashreplace")).hexdigest()
