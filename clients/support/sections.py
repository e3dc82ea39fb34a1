"""The building blocks of the scenario schema."""

import pkgutil
import re
from collections.abc import Iterable, Iterator
from importlib import import_module
from typing import Any, TypeVar, get_args

from pydantic import (
    BaseModel,
    ConfigDict,
    ValidationError,
    model_validator,
)

from clients.support.errors import suggestion

KeyPath = tuple[str | int, ...]
Kind = TypeVar("Kind")

PLUGIN = r"^(.+\.py|<python \w+>):\w+$"
TAG_MARK = "\0"
"""The first character of the tags that pydantic puts among the keys of an error's location."""


class KeyFault(ValueError):
    """A fault in a key, which `path` leads to from the section or part that raises it."""

    def __init__(self, key: str | KeyPath, message: str) -> None:
        super().__init__(message)
        self.path: KeyPath = tuple(key.split(".")) if isinstance(key, str) else key


def canonical(name: str) -> str:
    """Return a key or a kind in its one spelling.

    Letter case is ignored, and `-` is `_`.
    """
    name = name.strip().lower().replace("-", "_")
    return name.upper() if name in ("m", "h", "k", "t", "l") else name


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        for key, value in given.items():
            if key not in cls.model_fields and cls.model_config["extra"] == "allow":
                continue
            if key not in cls.model_fields:
                if list(cls.model_fields) == ["kind"]:
                    raise KeyFault(
                        (key,), f"has no effect: {given.get('kind')} takes no keys. Remove it."
                    )
                owner = f" for {given['kind']}" if "kind" in given.keys() & cls.model_fields else ""
                raise KeyFault((key,), f"unknown key{owner}. {suggestion(key, cls.model_fields)}")
            if isinstance(value, bool) and not _admits_bool(cls.model_fields[key].annotation):
                raise KeyFault((key,), f"cannot be {str(value).lower()}")
        return {key: value for key, value in given.items() if value is not None}

    def refuse(self, keys: Iterable[str], reason: str) -> None:
        """Fault any of `keys` that departs from its default."""
        for key in keys:
            if getattr(self, key) != type(self).model_fields[key].default:
                raise KeyFault(key, f"has no effect {reason}. Remove it.")


def _admits_bool(annotation: Any) -> bool:
    return annotation is bool or any(map(_admits_bool, get_args(annotation)))


def members_of(package: str) -> Iterator[tuple[str, Any]]:
    """Yield each top-level object of a package's files, with its module's name."""
    for file in pkgutil.iter_modules(import_module(package).__path__, f"{package}."):
        yield from ((file.name, member) for member in vars(import_module(file.name)).values())


def defined_in(package: str, base: type[Kind]) -> list[type[Kind]]:
    """Return the subclasses of `base` that a package's files define, so that a new one is one file."""
    classes = ((module, cls) for module, cls in members_of(package) if isinstance(cls, type))
    return [
        cls
        for module, cls in classes
        if issubclass(cls, base) and cls is not base and cls.__module__ == module
    ]


def choose(value: Any, choices: Iterable[str], what: str) -> str:
    if not isinstance(value, str) or canonical(value) not in choices:
        raise ValueError(f"unknown {what} {value!r}. {suggestion(str(value), choices)}")
    return canonical(value)


def choose_or_plugin(kind: Any, choices: Iterable[str]) -> str:
    """Return a kind in its canonical spelling, or a reference to a user's class as it is."""
    if is_plugin(kind):
        return kind
    if isinstance(kind, str) and ".py" in kind:
        raise ValueError(f"write {kind}:Name, with the name of the class in that file")
    return choose(kind, choices, "kind")


def first_fault(errors: ValidationError) -> KeyFault:
    """Return the first of pydantic's errors in our own words, with the path of its key."""
    first = errors.errors()[0]
    path = tuple(part for part in first["loc"] if not str(part).startswith(TAG_MARK))
    if (cause := first.get("ctx", {}).get("error")) is not None:
        return KeyFault(path + (cause.path if isinstance(cause, KeyFault) else ()), str(cause))
    if first["type"] == "missing":
        return KeyFault(path, "is required")
    wanted = first["msg"].removeprefix("Input ").split(", unable to")[0]
    if first["type"] == "model_type":
        wanted = "should be a mapping of keys to values"
    return KeyFault(path, f"{wanted}, not {str(first['input'])[:60]!r}")


def is_plugin(value: Any) -> bool:
    return isinstance(value, str) and bool(re.match(PLUGIN, value))
