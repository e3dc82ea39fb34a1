"""A part's scenario keys, and the check of their values against their annotations."""

import dataclasses
import math
import types
import typing
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any, NamedTuple

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from clients.support.parts import Part, Rules
from clients.support.sections import expectation

SLOTS = ("sampler", "solver", "uploads", "aggregator", "server", "round_scheduler")


@dataclass(frozen=True)
class Key:
    name: str
    type: Any
    default: Any
    rules: Rules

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
        try:
            checked = self._adapter.validate_python(value)
        except ValidationError as errors:
            wanted = expectation(errors.errors()[0]["msg"])
            raise ValueError(f"{wanted}, not {str(value)[:60]!r}") from None
        if isinstance(checked, float) and not math.isfinite(checked):
            raise ValueError(f"should be a finite number, not {value!r}")
        return checked

    @property
    def defines_method(self) -> bool:
        """Says that it is tuned along with the step, unless it is given."""
        return bool(self.rules.tune) and not self.rules.on_request

    def asks_for_search(self, value: Any) -> bool:
        """Return whether a value is `tune`, a range or a grid, and no value of the key's own type."""
        own = not self.number_type and (
            self.type in (str, dict, Any) or typing.get_origin(self.type) is dict
        )
        return is_search(value) and not own

    def search(self, given: Any) -> "Searched":
        """Return where to search. A `ValueError` says why that cannot be."""
        form, values = next(iter(given.items())) if isinstance(given, dict) else ("tune", None)
        if self.rules.fixed or (form != "grid" and not self.number_type):
            reason = self.rules.fixed or "it is not a number. Give it a grid"
            raise ValueError(f"cannot be tuned: {reason}. Or sweep it.")
        if form == "tune":
            return Searched(self, *self._usual_range(), unit=self.rules.unit, usual=True)
        if (
            not isinstance(values, list | tuple)
            or not values
            or (form == "range" and len(values) != 2)
        ):
            wanted = "[low, high]" if form == "range" else "a list of at least one value"
            raise ValueError(f"its {form} should be {wanted}, not {str(values)[:40]}")
        checked = [self.check(value) for value in values]
        if form == "grid":
            distinct = list({repr(value): value for value in checked}.values())
            return Searched(self, grid=tuple(sorted(distinct) if self.number_type else distinct))
        if not checked[0] < checked[1]:
            raise ValueError(f"the range from {checked[0]:g} to {checked[1]:g} is empty")
        return Searched(self, *checked)

    def _usual_range(self) -> tuple[float, float]:
        if self.rules.tune:
            return self.rules.tune
        bounds, usual = self.rules.bounds, self.default
        if not (isinstance(usual, int | float) and usual > 0):
            raise ValueError("has no usual range. Give one, as {range: [low, high]}.")
        low = max(usual / 100, bounds.get("ge", 0), bounds.get("gt", 0) * 1.001)
        high = min(usual * 100, bounds.get("le", math.inf), bounds.get("lt", math.inf) * 0.999)
        return (math.ceil(low), math.floor(high)) if self.number_type is int else (low, high)

    @property
    def json_schema(self) -> dict[str, Any]:
        return {"anyOf": [self._adapter.json_schema(), {"const": "tune"}, {"type": "object"}]}

    @property
    def _adapter(self) -> TypeAdapter[Any]:
        return _adapter(self.type, tuple(self.rules.bounds.items()))


class Searched(NamedTuple):
    """A key that is tuned, from `low` to `high` or else over a `grid`."""

    key: Key
    low: float = 0.0
    high: float = 0.0
    grid: tuple[Any, ...] = ()
    unit: str = ""
    usual: bool = False
    """Whether the range is the key's own, and not one that the scenario gives."""

    @property
    def stand_in(self) -> Any:
        """Is a value that the key may have until tuning has chosen one."""
        return self.grid[-1] if self.grid else self.high


def is_search(value: Any) -> bool:
    """Return whether a value in a scenario is `tune`, `{range: ...}` or `{grid: ...}`."""
    if isinstance(value, dict):
        return list(value) in (["range"], ["grid"])
    return isinstance(value, str) and value.lower() == "tune"


@lru_cache(maxsize=256)
def _adapter(annotation: Any, bounds: tuple[tuple[str, Any], ...]) -> TypeAdapter[Any]:
    config = ConfigDict(arbitrary_types_allowed=True)
    return TypeAdapter(Annotated[annotation, Field(**dict(bounds))], config=config)


def keys_of(part: Any) -> dict[str, Key]:
    """Return the keys of a part, by their names in a scenario."""
    hints, keys = _hints(part.__class__), {}
    for field in dataclasses.fields(part):
        default = getattr(part, field.name)
        if not (field.name.startswith("_") or field.name in SLOTS or isinstance(default, Part)):
            rules = field.metadata.get(Rules, Rules())
            keys[field.name.lower()] = Key(field.name, hints.get(field.name, Any), default, rules)
    return keys


@lru_cache(maxsize=256)
def _hints(cls: type) -> dict[str, Any]:
    try:
        return typing.get_type_hints(cls, include_extras=True)
    except (NameError, TypeError):  # an annotation that only a type checker can resolve
        return {}
