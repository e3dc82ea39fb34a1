"""The scenario that reproduces a run, for a reader who has its input files and not its folder."""

from pathlib import PurePosixPath, PureWindowsPath
from typing import Any, NamedTuple

from clients.support.plugins import is_object, references
from fedbatch.base.files import relocated
from fedbatch.results.summary import Summary


class Recipe(NamedTuple):
    scenario: dict[str, Any]
    files: dict[str, str]
    """Each input file's SHA-256, by its path in `scenario`."""
    beside: str
    """A file or folder that must lie beside the saved scenario. It is empty if all paths are absolute."""
    needs_python: bool
    """Whether the run took objects from Python, which no file holds."""


def recipe(summary: Summary) -> Recipe:
    """Return the recipe. A stored path leads up from the results folder, and here it does not."""
    parts = {path: PurePosixPath(path).parts for path in summary.files if not _is_absolute(path)}
    up = min((own.count("..") for own in parts.values()), default=0)
    places = {path: "/".join(own[up:]) for path, own in parts.items()}
    nearest = min(places.values(), key=lambda path: path.count("../"), default="")
    return Recipe(
        relocated(summary.scenario, places),
        relocated(summary.files, places),
        beside="".join(nearest.partition("/")[:2]),
        needs_python=any(map(is_object, references(summary.scenario))),
    )


def _is_absolute(path: str) -> bool:
    return path.startswith("/") or bool(PureWindowsPath(path).drive)
