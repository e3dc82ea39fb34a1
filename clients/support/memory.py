"""Refusing work that cannot fit, before any of it is allocated."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from clients.support.errors import DataError

_NEGLIGIBLE_BYTES = 1e7  # a sweep asks for each cell, and reading the limits takes a millisecond
_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_CGROUP_FILES = {
    "": ("memory.max", "memory.current"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes"),
}
"""The limit and the use, under versions 2 and 1 of Linux's control groups."""


def require_memory(needed: float, what: str, key: str) -> None:
    if needed < _NEGLIGIBLE_BYTES:
        return
    available = min(
        [psutil.virtual_memory().available, *_left_in_containers(), *_left_to_process()]
    )
    if needed > available:
        raise DataError(
            f"{what} would need about {needed / 1e9:,.1f} GB of memory, "
            f"and {max(available, 0) / 1e9:,.1f} GB is available",
            key,
        )


def _left_to_process() -> Iterator[int]:
    """Yield the bytes left under each limit that `ulimit` has set."""
    process = psutil.Process()
    for name, used in (("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")):
        if hasattr(psutil, name) and (limit := process.rlimit(getattr(psutil, name))[0]) >= 0:
            yield limit - getattr(process.memory_info(), used)


def _left_in_containers() -> Iterator[int]:
    """Yield the bytes left in each control group that holds this process and has a limit."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controller, path = line.split(":", 2)
        group = Path(path.lstrip("/"))
        for level in (group, *group.parents) if controller in _CGROUP_FILES else ():
            folder = _CGROUPS / controller / level
            with suppress(OSError, ValueError):  # no such level in here, or its limit is "max"
                limit, used = (int((folder / n).read_text()) for n in _CGROUP_FILES[controller])
                counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                cached = sum(
                    int(counts.get(f"total_{n}", counts.get(n, 0)))
                    for n in ("active_file", "inactive_file")
                )
                yield limit - used + cached
