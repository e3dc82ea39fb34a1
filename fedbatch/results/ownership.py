"""Which files in a folder fedbatch wrote, so that it never removes or replaces any other."""

import json
import re
from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from clients.support.files import digest
from fedbatch.base.errors import InputError, RunError
from fedbatch.base.files import write_atomically
from fedbatch.results.folder import (
    BASELINE_FILES,
    CURVES,
    FILES,
    MODELS,
    REPORT,
    SCENARIO,
    STATE_DICTS,
    SUMMARY,
    TRIALS,
)

MANIFEST = ".fedbatch.json"
_OLD_RUN_DATA = (SUMMARY, SCENARIO, CURVES, TRIALS, MODELS, ".fingerprint")
_OLD_EXPORT_SECONDS = 120
"""The time within which the first release wrote a page and its exports."""
_OLD_TABLE = re.compile(rb"label,strategy,|strategy [|&] step [|&] rounds")
_OLD_FIGURE = re.compile(
    r"(rounds|samples|bytes|time|tail|bias|tuning|sweep\w*|winners|paths|clients|holdings|bounds"
    r"|risk|stability_l[12])\.(pdf|svg|png)"
)


@dataclass
class Manifest:
    """The record that fedbatch keeps in each folder that it writes to."""

    folder: Path
    fingerprint: str = ""
    """The fingerprint of the run whose results the folder holds, if it holds any."""
    files: dict[str, str] = field(default_factory=dict)
    """Each file's SHA-256, by its path within the folder."""

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        with suppress(OSError, ValueError, TypeError):
            return cls(folder, **json.loads((folder / MANIFEST).read_bytes()))
        return cls(folder, files={name: _stamp(folder, name) for name in _recognized(folder)})

    def save(self) -> None:
        content = {"fingerprint": self.fingerprint, "files": self.files}
        write_atomically(self.folder / MANIFEST, json.dumps(content, indent=1))

    @property
    def holds_results(self) -> bool:
        return any(name in self.files and (self.folder / name).exists() for name in _RUN_DATA)

    @property
    def scenario_was_edited(self) -> bool:
        path = self.folder / SCENARIO
        return path.is_file() and self.files.get(SCENARIO) not in (None, digest(str(path)))

    def owns(self, name: str) -> bool:
        """Return whether fedbatch wrote this file. An export that was edited since is the user's.

        A run's data counts as ours even if it is damaged, so that running again can repair it.
        """
        path = self.folder / name
        if name not in self.files or not path.is_file() or ".." in Path(name).parts:
            return False
        return name in _RUN_DATA or (
            not Path(name).is_absolute() and self.files[name] == digest(str(path))
        )

    def in_the_way(self, names: Iterable[str]) -> list[Path]:
        """Return those of these files that exist and are not ours to replace."""
        return [
            self.folder / name
            for name in names
            if (self.folder / name).exists()
            and not (self.owns(name) if name in self.files else _is_our_page(self.folder / name))
        ]

    def require_room(self, names: Iterable[str]) -> None:
        if paths := self.in_the_way(names):
            raise InputError(
                f"{paths[0]} is not a result as fedbatch wrote it, and would be replaced. "
                "Move it, or choose another --out."
            )

    def remove_all(self) -> None:
        """Delete every file that is ours, and the folders that this leaves empty."""
        for name in filter(self.owns, list(self.files)):
            (self.folder / name).unlink()
            if "/" in name:
                with suppress(OSError):
                    (self.folder / name).parent.rmdir()
        self.files.clear()

    def note(self, name: str, content_at: Path) -> None:
        """Record a file whose content now lies under `content_at`."""
        self.files[name] = _stamp(content_at, name)


def write_exports(folder: Path, files: Mapping[str, str | bytes]) -> list[Path]:
    """Write pages, tables or figures into a folder, unless one would replace a file of the user's."""
    manifest = Manifest.read(folder)
    manifest.require_room(files)
    try:
        for name, content in files.items():
            write_atomically(folder / name, content)
            manifest.note(name, folder)
            manifest.save()
    except OSError as error:
        raise RunError(f"cannot write {folder / name}: {error.strerror}") from None
    return [folder / name for name in files]


def other_exports(folder: Path, latest: Container[str]) -> list[Path]:
    """Return the tables and figures that fedbatch once wrote into a folder, but for the latest."""
    names = (
        name for name in Manifest.read(folder).files if name.startswith(("table.", "figures/"))
    )
    return [folder / name for name in names if name not in latest and (folder / name).exists()]


_RUN_DATA = [name for name in (*FILES, *BASELINE_FILES) if name != REPORT]


def _stamp(folder: Path, name: str) -> str:
    large = name in _RUN_DATA and name != SCENARIO  # and ours whatever it holds
    return "" if large else digest(str(folder / name))


def _is_our_page(path: Path) -> bool:
    return " · fedbatch</title>".encode() in _head(path)


def _head(path: Path) -> bytes:
    with suppress(OSError), path.open("rb") as file:
        return file.read(4096)
    return b""


def _recognized(folder: Path) -> list[str]:
    """Return our files in a folder without a manifest, as the first release wrote them."""
    names = [REPORT] if _is_our_page(folder / REPORT) else []
    if names and b'"passed"' in _head(folder / "claims.json"):
        names.append("claims.json")
    if names:
        tables = (path for path in folder.glob("table.*") if _OLD_TABLE.search(_head(path)))
        figures = (path for path in folder.glob("figures/*") if _OLD_FIGURE.fullmatch(path.name))
        page_time = (folder / REPORT).stat().st_mtime
        names += [
            path.relative_to(folder).as_posix()
            for path in (*tables, *figures)
            if abs(path.stat().st_mtime - page_time) < _OLD_EXPORT_SECONDS
        ]
    if b'"fedbatch":' in (head := _head(folder / SUMMARY)):
        names += _OLD_RUN_DATA if b'"fedbatch": "0.1.' in head else _RUN_DATA
        with suppress(OSError, ValueError, LookupError):
            summary = json.loads((folder / SUMMARY).read_bytes())
            if b"/buffers.npy" in (folder / MODELS).read_bytes():  # these models have state_dicts
                names += [f"{STATE_DICTS}/{cell}.pt" for cell in range(len(summary["results"]))]
    return [name for name in names if (folder / name).is_file()]
