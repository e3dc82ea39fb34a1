"""Writing and copying files safely, and moving the paths that a scenario names."""

import os
import re
import shutil
import uuid
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

_FREE_TEXT = ("label", "description", "name", "names", "strategy")
"""The keys whose values are never paths."""


@contextmanager
def replacing(path: Path, durable: bool = True, private: bool = False) -> Iterator[BinaryIO]:
    """Yield a file to write. A crash leaves the old content at `path` or the new, never a part.

    It is never open to more users than the old file or the umask, nor to any other if `private`.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    mode = 0o600 if private else widest_mode(path)
    try:
        with open(draft, "xb", opener=partial(os.open, mode=mode)) as file:
            yield file
            if durable:  # against a power cut too
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_atomically(path: Path, content: str | bytes, private: bool = False) -> None:
    with replacing(path, private=private) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def widest_mode(path: Path) -> int:
    """Return the mode that a file's replacement must stay within, since its user may have closed it."""
    with suppress(FileNotFoundError):
        return path.stat().st_mode & 0o066 | 0o600
    return 0o666


def copy_contents(source: Path, target: Path, skip: Container[str] = ()) -> None:
    """Copy a file or a folder, but for the names in `skip`. The umask sets the copies' modes."""
    if source.is_file():
        shutil.copyfile(source, target)
    elif source.is_dir():
        target.mkdir(parents=True, exist_ok=True)
        for path in source.iterdir():
            if path.name not in skip:
                copy_contents(path, target / path.name, skip)


def copy_privately(source: Path, target: Path) -> None:
    """Replace the target by a copy that no other user can read."""
    shutil.rmtree(target, ignore_errors=True)
    with umask(0o077):
        copy_contents(source, target)


@contextmanager
def umask(mask: int) -> Iterator[None]:
    before = os.umask(mask)
    try:
        yield
    finally:
        os.umask(before)


def relocated(value: Any, places: Mapping[str, str]) -> Any:
    """Return plain data with the paths in it replaced, for a machine where the files lie elsewhere."""
    if isinstance(value, dict):
        return {
            places.get(key, key): item if key in _FREE_TEXT else relocated(item, places)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [relocated(item, places) for item in value]
    if not isinstance(value, str):
        return value
    file, colon, name = value.rpartition(":")
    return places[file] + colon + name if file in places else places.get(value, value)


def portable_paths(paths: Iterable[str], project: Path, folder: Path) -> dict[str, str]:
    """Return those of the paths that would move with a results folder, as seen from that folder.

    They are the ones under the innermost folder that holds both it and the project.
    """
    folder = Path(os.path.normpath(folder.absolute()))
    root = next(filter(project.is_relative_to, (folder, *folder.parents)), None)
    if not root or root == root.parent:  # they share nothing
        return {}
    if folder.resolve() != root.resolve() / folder.relative_to(root):  # `..` would not lead back
        return {}
    inside = [path for path in paths if Path(path).is_relative_to(root)]
    return {path: Path(os.path.relpath(path, folder)).as_posix() for path in inside}


def path_from(folder: Path, path: str) -> str:
    """Return the absolute path of a file, a glob or a `file.py:Name` that is named from a folder.

    Where the folder is a link, `..` leads up from the link, or else up from the folder behind it.
    """
    written, behind = (os.path.normpath(base / path) for base in (folder, folder.resolve()))
    file = Path(re.sub(r"(?<=\.py):\w+$", "", written))
    found = file.exists() or bool(set("*?") & set(file.name) and any(file.parent.glob(file.name)))
    return written if found or ".." not in Path(path).parts else behind


def user_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "fedbatch")


def chown_tree(folder: Path, user: int) -> None:
    """Give a folder and all in it to a user, and to the group of the same number."""
    for path in (folder, *folder.rglob("*")):
        with suppress(FileNotFoundError):
            os.lchown(path, user, user)


def become(user: int, group: int) -> None:
    """Give up root for good."""
    os.setgroups([])
    os.setgid(group)
    os.setuid(user)
