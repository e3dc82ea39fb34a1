"""A part's scenario keys, and the check of their values against their annotations."""

import dataclasses
import math
import types
import typing
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from clients.parts import REQUIRED, Part, Rules
from strategies.plugin import Strategy

SLOTS = ("sampler", "solver", "uploads", "aggregator", "server")


@dataclass(frozen=True)
class Key:
    name: str
    type: Any
    default: Any
    rules: Rules
    lenient: bool = False
    """Says that the annotation is no more than a hint, as on a `Strategy`."""

    @property
    def number_type(self) -> type | None:
        """Is float or int if the key holds a number of that type."""
        union = typing.get_origin(self.type) in (types.UnionType, typing.Union)
        kinds = set(typing.get_args(self.type) if union else [self.type]) - {type(None)}
        return float if kinds in ({float}, {int, float}) else int if kinds == {int} else None

    def check(self, value: Any) -> Any:
        """Return the value as the key's type. A `ValueError` says what it should be."""
        if self.number_type and isinstance(value, bool):
            raise ValueError(f"cannot be {str(value).lower()}")
        if self.lenient and not (self.number_type and isinstance(value, str)):
            return value
        try:
            checked = self._adapter.validate_python(value)
        except ValidationError as errors:
            wanted = errors.errors()[0]["msg"].removeprefix("Input ").split(", unable to")[0]
            raise ValueError(f"{wanted}, not {str(value)[:60]!r}") from None
        if isinstance(checked, float) and not math.isfinite(checked):
            raise ValueError(f"should be a finite number, not {value!r}")
        return checked

    @property
    def json_schema(self) -> dict[str, Any]:
        return self._adapter.json_schema()

    @property
    def _adapter(self) -> TypeAdapter[Any]:
        return _adapter(self.type, tuple(self.rules.bounds.items()))


@lru_cache(maxsize=256)
def _adapter(annotation: Any, bounds: tuple[tuple[str, Any], ...]) -> TypeAdapter[Any]:
    config = ConfigDict(arbitrary_types_allowed=True)
    return TypeAdapter(Annotated[annotation, Field(**dict(bounds))], config=config)


def keys_of(part: Any) -> dict[str, Key]:
    """Return the keys of a part or of a `Strategy` class, by their names in a scenario."""
    lenient = isinstance(part, type) and issubclass(part, Strategy)
    cls: Any = part if lenient else type(part)
    hints, keys = _hints(cls), {}
    for field in dataclasses.fields(part):
        default = getattr(part, field.name, REQUIRED)
        if field.default_factory is not dataclasses.MISSING and default is REQUIRED:
            default = field.default_factory()
        rules = field.metadata.get(Rules, Rules())
        if (
            field.init
            and field.name not in (("H",) if lenient else SLOTS)
            and not isinstance(default, Part)
        ):
            rules = dataclasses.replace(rules, by_lane=False) if lenient else rules
            keys[field.name.lower()] = Key(
                field.name, hints.get(field.name, Any), default, rules, lenient
            )
    return keys


@lru_cache(maxsize=256)
def _hints(cls: type) -> dict[str, Any]:
    try:
        return typing.get_type_hints(cls, include_extras=True)
    except (NameError, TypeError):  # an annotation that only a type checker can resolve
        return {}
