"""The building blocks of the scenario schema."""

import pkgutil
import re
from collections.abc import Iterable
from importlib import import_module
from typing import Annotated, Any, Literal, TypeVar, Union, get_args

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    ValidationError,
    WrapValidator,
    model_validator,
)

from clients.support.errors import suggestion

KeyPath = tuple[str | int, ...]
Kind = TypeVar("Kind")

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


def defined_in(package: str, base: type[Kind]) -> list[type[Kind]]:
    """Return the subclasses of `base` that a package's files define, so that a new one is one file."""
    files = [found.name for found in pkgutil.iter_modules(import_module(package).__path__)]
    return [
        cls
        for module in (import_module(f"{package}.{name}") for name in files)
        for cls in vars(module).values()
        if isinstance(cls, type) and issubclass(cls, base) and cls is not base
        if cls.__module__ == module.__name__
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


def word(*choices: str) -> Any:
    """Return the type of one of a few words."""
    return Annotated[Literal[choices], BeforeValidator(lambda v: choose(v, choices, "value"))]


def either(types: Any, description: str) -> Any:
    """Return a type as `plainly` does, for a union whose words ignore letter case."""
    return Annotated[
        plainly(types, description),
        BeforeValidator(lambda v: v.lower() if isinstance(v, str) else v),
    ]


def plainly(types: Any, description: str) -> Any:
    """Return a union of simple types, with one error message and not one for each member."""

    def validate(value: Any, handler: Any) -> Any:
        try:
            return handler(value)
        except ValidationError:
            raise ValueError(f"should be {description}, not {str(value)[:40]}") from None

    return Annotated[types, WrapValidator(validate)]


def one_or_several(item: Any, several: Any) -> Any:
    """Return the type `several`, a list or tuple, which may also be written as its one item."""
    wrap = BeforeValidator(
        lambda value: value if isinstance(value, list | tuple) else [value],
        json_schema_input_type=list[item] | item,
    )
    return Annotated[several, wrap]


PLUGIN = r"^(.+\.py|<python \w+>):\w+$"
PluginName = Annotated[str, Field(pattern=PLUGIN)]


def is_plugin(value: Any) -> bool:
    return isinstance(value, str) and bool(re.match(PLUGIN, value))


def word_or_plugin(*choices: str) -> Any:
    def known(value: Any) -> str:
        return value if is_plugin(value) else choose(value, (*choices, "file.py:name"), "value")

    return Annotated[Literal[choices] | PluginName, BeforeValidator(known)]


def one_kind_of(*sections: type[Section], plugin: type[Section] | None = None) -> Any:
    """Return the type of a mapping whose `kind` picks the section. The bare kind stands for it too."""
    by_kind = {
        kind: section
        for section in sections
        for kind in get_args(section.model_fields["kind"].annotation)
    }

    def known(kind: Any) -> str:
        return choose_or_plugin(kind, by_kind) if plugin else choose(kind, by_kind, "kind")

    def spell_out(value: Any) -> Any:
        if isinstance(value, Section):
            return value
        if not isinstance(value, dict):
            return {"kind": known(value)}
        if "kind" not in value:
            raise ValueError(f"needs a kind. Choose from: {', '.join(by_kind)}.")
        try:
            return value | {"kind": known(value["kind"])}
        except ValueError as error:
            raise KeyFault("kind", str(error)) from None

    def tag(value: Any) -> str:
        section: Any = (
            type(value) if isinstance(value, Section) else by_kind.get(value["kind"], plugin)
        )
        return TAG_MARK + section.__name__

    words = (Literal[tuple(by_kind)], *([PluginName] if plugin else []))
    sections += (plugin,) if plugin else ()
    tagged = tuple(Annotated[section, Tag(TAG_MARK + section.__name__)] for section in sections)
    written: Any = Union[(*sections, *words)]
    return Annotated[
        Union[tagged],  # noqa: UP007
        Discriminator(tag),
        BeforeValidator(spell_out, json_schema_input_type=written),
    ]


Count = Annotated[int, Field(ge=1, le=10**9)]
Seed = Annotated[int, Field(ge=0, lt=2**63)]
Positive = Annotated[float, Field(gt=0, le=1e100)]
NonNegative = Annotated[float, Field(ge=0, le=1e100)]
Probability = Annotated[float, Field(ge=1e-12, lt=1)]
