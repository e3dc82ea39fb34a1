"""A scenario as the user gave it, and where each of its keys came from."""

import copy
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from clients.support.errors import suggestion
from clients.support.plugins import is_object, split_reference
from clients.support.sections import KeyPath, canonical, first_fault
from fedbatch.base.errors import InputError
from fedbatch.base.files import path_from
from fedbatch.scenario.bundled import BUNDLED, bundled_scenarios
from fedbatch.scenario.documents import MAX_BYTES, Document, canonical_key, dotted, from_python
from fedbatch.scenario.methods import default_label
from fedbatch.scenario.migration import with_its_own_defaults
from fedbatch.scenario.schema import Scenario

ScenarioLike = str | os.PathLike[str] | Mapping[str, Any] | Scenario

_PATH_KEYS = (
    ("objective", "file"),
    ("objective", "initial"),
    ("data", "path"),
    ("data", "test"),
    ("data", "validation"),
)
_DEFAULTS = {"objective": "quadratic", "strategies": ["batched_fl", "fedavg"]}


@dataclass(frozen=True)
class Source:
    name: str
    origin: str
    folder: Path
    """The folder that relative paths start from."""
    data: dict[str, Any]
    places: dict[KeyPath, str] = field(default_factory=dict)
    climbs: int = 0
    """The most levels that a relative path goes up from `folder`."""

    @property
    def project(self) -> Path:
        """The folder that holds the scenario and all that it names by a relative path."""
        folder = Path.cwd() if self.folder == BUNDLED / "scenarios" else self.folder
        return Path(os.path.normpath(folder.joinpath(*[".."] * self.climbs)))

    @property
    def methods(self) -> list[Any]:
        methods = self.data.get("strategies") or _DEFAULTS["strategies"]
        return methods if isinstance(methods, list) else [methods]

    @property
    def labels(self) -> list[str]:
        """The strategies' labels as they were written, before validation."""
        spelt_out = [m if isinstance(m, dict) else {"kind": m} for m in self.methods]
        return [str(m.get("label") or default_label(str(m.get("kind")), m)) for m in spelt_out]

    def place(self, path: KeyPath) -> str:
        prefixes = (path[:length] for length in range(len(path), 0, -1))
        return next((self.places[p] for p in prefixes if p in self.places), self.origin)

    def error(self, key: str | KeyPath, message: str) -> InputError:
        path = tuple(key.split(".")) if isinstance(key, str) else key
        return InputError(": ".join(filter(None, [self.place(path), dotted(path), message])))

    def validate(self) -> Scenario:
        try:
            return Scenario.model_validate(self.data)
        except ValidationError as errors:
            fault = first_fault(errors)
        raise self.error(fault.path, str(fault))

    def with_value(self, path: KeyPath, value: Any, place: str, folder: Path) -> "Source":
        """Return a copy with the key at `path` set, or at its default for None."""
        data = copy.deepcopy(self.data)
        if path[0] in _DEFAULTS and len(path) > 1:
            data[str(path[0])] = data.get(str(path[0])) or copy.copy(_DEFAULTS[str(path[0])])
        holder: Any = data
        for part, following in pairwise(path):
            inner = holder[part] if isinstance(part, int) else holder.get(part) or {}
            if isinstance(following, int):
                inner = inner if isinstance(inner, list) else [inner]
            elif isinstance(inner, str):
                inner = {"kind": inner}
            elif not isinstance(inner, dict):
                raise InputError(f"{place}: {dotted(path)}: {part} has no keys of its own")
            holder[part] = holder = inner
        holder[path[-1]] = tidy(value, path, folder)
        kept = {p: where for p, where in self.places.items() if p[: len(path)] != path}
        added = {path[:length]: place for length in range(1, len(path) + 1)}
        return replace(
            self, data=data, places=added | kept, climbs=max(self.climbs, _climbs(value))
        )

    def key_path(self, key: str, place: str) -> KeyPath:
        """Return the parts of a dotted key, with a strategy's label turned into its position."""
        head, _, rest = key.partition(".")
        if canonical(head) == "sweep" and rest:
            return ("sweep", canonical_key(rest))
        if canonical(head) != "strategies" or not rest:
            return tuple(map(canonical, key.split(".")))
        labels = self.labels
        for label in sorted(labels, key=len, reverse=True):
            written, dot, inner = rest[: len(label)], rest[len(label) :][:1], rest[len(label) + 1 :]
            if label in (written, canonical(written)) and dot == "." and labels.count(label) == 1:
                return ("strategies", labels.index(label), *map(canonical, inner.split(".")))
        raise InputError(
            f"{place}: {key}: write strategies.LABEL.KEY, with the label of one strategy. "
            + suggestion(rest.rpartition(".")[0] or rest, labels)
        )


def read_source(scenario: ScenarioLike, settings: Mapping[str, Any] | None = None) -> Source:
    """Return the source of a path, a bundled name, a mapping or a `Scenario`.

    `settings` overrides its dotted keys.
    """
    if isinstance(scenario, Scenario):
        scenario = scenario.model_dump(exclude_unset=True)
    if isinstance(scenario, Mapping):
        data, folder = from_python(scenario), Path.cwd()
        source = Source("scenario", "scenario", folder, tidy(data, (), folder), {}, _climbs(data))
    else:
        source = _read_file(os.fspath(scenario))
    source = replace(source, data=with_its_own_defaults(source.data))
    for key, value in (settings or {}).items():
        source = source.with_value(
            source.key_path(key, "--set"), from_python(value, key), "--set", Path.cwd()
        )
    return source


def parse_settings(assignments: list[str]) -> dict[str, Any]:
    """Return the values by key, given the command line's KEY=VALUE, where VALUE is YAML."""
    settings = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not (key and equals):
            raise InputError(f"--set {assignment}: write KEY=VALUE, such as --set trials=500")
        settings[key] = Document(text, f"--set {key}", (key.lower(),)).data
    return settings


def _read_file(given: str) -> Source:
    path, bundled = Path(os.path.expanduser(given)), bundled_scenarios()  # noqa: PTH111
    if not path.is_file():
        if canonical(given) not in bundled:
            nearby = [*bundled, *(str(found) for found in path.parent.glob("*.y*ml"))]
            hint = suggestion(given, nearby)
            raise InputError(f"{given}: no such scenario file or bundled scenario. {hint}")
        path = bundled[canonical(given)]
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(
                f"{path}: larger than the limit of {MAX_BYTES >> 10} KiB for a scenario"
            )
        document = Document(path.read_bytes(), str(path))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if not isinstance(document.data, dict):
        raise InputError(
            f"{path}:1: a scenario is lines of `key: value`. `fedbatch init` writes one."
        )
    places = {key: f"{path}:{line}" for key, line in document.lines.items()}
    folder = path.absolute().parent
    data = tidy(document.data, (), folder)
    return Source(path.stem, str(path), folder, data, places, _climbs(document.data))


def _climbs(value: Any) -> int:
    if isinstance(value, dict | list):
        return max(map(_climbs, value.values() if isinstance(value, dict) else value), default=0)
    return Path(os.path.normpath(value)).parts.count("..") if isinstance(value, str) else 0


def tidy(value: Any, path: KeyPath, folder: Path) -> Any:
    """Return the value of the key at `path`, with the file paths in it made absolute."""
    if path[:1] == ("sweep",):  # each point is tidied when it is made
        return value
    if isinstance(value, dict):
        return {k: tidy(v, (*path, k), folder) for k, v in value.items()}
    if isinstance(value, list):
        return [tidy(item, path, folder) for item in value]
    code = split_reference(value) and path[-1:] != ("label",) and path[:1] != ("description",)
    if code or (isinstance(value, str) and path in _PATH_KEYS and not is_object(value)):
        return path_from(folder, os.path.expanduser(value))  # noqa: PTH111
    return value
