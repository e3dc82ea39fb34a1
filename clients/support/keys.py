"""Scenario keys of parts and of users' objectives: their types, their bounds and their tuning."""

import inspect
import math
import types
import typing
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Generic, Self, TypeVar

import numpy as np
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    model_validator,
)
from pydantic._internal._model_construction import ModelMetaclass
from pydantic.fields import FieldInfo

from clients.support.errors import DataError
from clients.support.sections import KeyFault, Section, first_fault

Value = TypeVar("Value")

REQUIRED: Any = type("Required", (), {"__repr__": lambda _: "required"})()
"""The default of a key that a scenario must give."""

_BOUNDS = ("gt", "ge", "lt", "le")


@dataclass(frozen=True)
class Rules:
    """What `key` is told besides a default and bounds."""

    tune: tuple[float, float] | None = None
    on_request: bool = False
    unit: str = ""
    by_lane: bool = True
    fixed: str = ""
    off: float | None = None
    scales_step: bool = False
    minor: bool = False


def key(
    default: Any = REQUIRED,
    *,
    tune: tuple[float, float] | None = None,
    on_request: bool = False,
    unit: str = "",
    by_lane: bool = True,
    fixed: str = "",
    off: float | None = None,
    scales_step: bool = False,
    minor: bool = False,
    **bounds: float,
) -> Any:
    """Declare a scenario key of a part or an objective, with more than a default.

    Args:
        default: Its value where the scenario gives none.
        tune: The range in which a part's key is tuned along with the step.
        on_request: Tune it only where the scenario says `tune`.
        unit: "curvature" if that range counts in the clients' mean L, or "step" if in 1/L.
        by_lane: Whether tuning may pass it as a [lanes, 1] array. Whole numbers never are.
        fixed: The reason why it cannot be tuned, if it cannot.
        off: The value at which it does nothing, if that is not its default. Tuning always tries it.
        scales_step: Whether it multiplies the step's effect, as a server's step does.
        minor: Whether a scenario that is written out leaves it out, unless it was given.
        bounds: Any of `gt`, `ge`, `lt` and `le`.

    Returns:
        A pydantic field.

    >>> import fedbatch
    >>> class Shrink(fedbatch.Upload):
    ...     share: float = fedbatch.key(0.5, gt=0, le=1, tune=(0.01, 1))
    ...     def apply(self, message, state, client):
    ...         return self.share * message
    >>> Shrink()
    Shrink(share=0.5)
    """
    if unknown := set(bounds) - set(_BOUNDS):
        raise TypeError(f"key() got an unexpected keyword argument {unknown.pop()!r}")
    field: Any = Field(default, **typing.cast(Any, bounds))
    field.metadata.append(Rules(tune, on_request, unit, by_lane, fixed, off, scales_step, minor))
    return field


def internal(default: Any) -> Any:
    """Declare a field that is no scenario key, such as a part within a part."""
    return Field(default, exclude=True, repr=False, validate_default=default is not REQUIRED)


class Tuned(Section, Generic[Value]):
    """A value that is tuned: within a `range` or over a `grid`."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    range: tuple[Value, Value] | None = None
    grid: Annotated[tuple[Value, ...], Field(max_length=1000)] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.range) == bool(self.grid):
            raise ValueError("needs either a range, or a grid that is a list of at least one value")
        if self.range:
            low, high = typing.cast(Any, self.range)
            if not isinstance(low, int | float):
                raise ValueError(
                    "cannot be tuned over a range: it is not a number. Give it a grid."
                )
            if low >= high:
                raise ValueError(f"the range from {low:g} to {high:g} is empty")
        return self


def is_search(value: Any) -> bool:
    """Return whether a value in a scenario is `tune`, `{range: ...}` or `{grid: ...}`."""
    if isinstance(value, dict):
        return list(value) in (["range"], ["grid"])
    return isinstance(value, str) and value.lower() == "tune"


@dataclass(frozen=True)
class Key:
    """One scenario key of a class."""

    attribute: str
    field: FieldInfo

    @cached_property
    def rules(self) -> Rules:
        return next((item for item in self.field.metadata if isinstance(item, Rules)), Rules())

    @cached_property
    def bounds(self) -> dict[str, float]:
        found = ((item, name) for item in self.field.metadata for name in _BOUNDS)
        return {name: getattr(item, name) for item, name in found if hasattr(item, name)}

    @cached_property
    def _kinds(self) -> set[Any]:
        """The types that its value may have, besides None."""
        annotation = self.field.annotation
        union = typing.get_origin(annotation) in (types.UnionType, typing.Union)
        return set(typing.get_args(annotation) if union else [annotation]) - {type(None)}

    @cached_property
    def number_type(self) -> type | None:
        """float or int, if the key holds a number of that type."""
        kinds = self._kinds
        return float if kinds in ({float}, {int, float}) else int if kinds == {int} else None

    @property
    def defines_method(self) -> bool:
        """Whether it is tuned along with the step, unless it is given."""
        return bool(self.rules.tune) and not self.rules.on_request

    @property
    def json_schema(self) -> dict[str, Any]:
        return {"anyOf": [self._adapter.json_schema(), {"const": "tune"}, {"type": "object"}]}

    def check(self, value: Any) -> Any:
        """Return the value as the key's type. A `KeyFault` says what it should be."""
        try:
            return self._adapter.validate_python(value)
        except ValidationError as errors:
            raise first_fault(errors) from None

    def search(self, value: Any, default: Any) -> Tuned[Any] | None:
        """Return where a value from a scenario asks to search, if it does and is not of the key's type."""
        annotation = self.field.annotation
        if not is_search(value) or (typing.get_origin(annotation) or annotation) in (
            str,
            dict,
            Any,
        ):
            return None
        if self.rules.fixed or not (self.number_type or "grid" in value):
            reason = self.rules.fixed or "it is not a number. Give it a grid"
            raise KeyFault((), f"cannot be tuned: {reason}. Or sweep it.")
        if isinstance(value, str):
            return UsualRange(range=self._usual_range(default))
        try:
            tuned: Any = Tuned[self._type].model_validate(value)  # type: ignore[name-defined]
        except ValidationError as errors:
            raise first_fault(errors) from None
        distinct = list({repr(item): item for item in tuned.grid or ()}.values())
        grid = tuple(sorted(distinct) if self.number_type else distinct)
        return tuned.model_copy(update={"grid": grid or None})

    def _usual_range(self, default: Any) -> tuple[float, float]:
        if self.rules.tune:
            return self.rules.tune
        if not (isinstance(default, int | float) and default > 0):
            raise KeyFault((), "has no usual range. Give one, as {range: [low, high]}.")
        bounds = self.bounds
        low = max(default / 100, bounds.get("ge", 0), bounds.get("gt", 0) * 1.001)
        high = min(default * 100, bounds.get("le", math.inf), bounds.get("lt", math.inf) * 0.999)
        return (math.ceil(low), math.floor(high)) if self.number_type is int else (low, high)

    @cached_property
    def _type(self) -> Any:
        checked = self.field.rebuild_annotation()
        if np.ndarray in self._kinds:
            return Annotated[checked, BeforeValidator(_list_as_array)]
        return Annotated[checked, BeforeValidator(_refuse_bool)] if self.number_type else checked

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        config = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False)
        return TypeAdapter(self._type, config=config)


class UsualRange(Tuned[Any]):
    """The range that a key's own declaration gives, which counts in its `unit`."""


def _list_as_array(value: Any) -> Any:
    return np.array(value) if isinstance(value, list) else value


def _refuse_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"cannot be {str(value).lower()}")
    return value


def _is_behaviour(cls: type, name: str) -> bool:
    """Return whether one of our classes has a method or a property of this name."""
    is_ours = cls.__module__.startswith(("clients.", "strategies."))
    return is_ours and isinstance(
        vars(cls).get(name), types.FunctionType | property | cached_property
    )


class _DefaultsOnClass(ModelMetaclass):
    """A metaclass under which `Other.solver` is that field's default, as in a plain class."""

    def __new__(cls, *args: Any, **keywords: Any) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Field name .* shadows")
            return super().__new__(cls, *args, **keywords)

    def __getattr__(cls, name: str) -> Any:
        field = vars(cls).get("__pydantic_fields__", {}).get(name)
        return field.default if field else super().__getattr__(name)  # type: ignore[misc]


class Keyed(BaseModel, metaclass=_DefaultsOnClass):
    """A class whose annotated attributes are its scenario keys. Any others are plain attributes."""

    model_config = ConfigDict(
        extra="forbid",
        arbitrary_types_allowed=True,
        ignored_types=(object,),
        protected_namespaces=(),
        defer_build=True,
    )

    declared_keys: typing.ClassVar[dict[str, Key]] = {}
    """The class's keys, by their names in a scenario."""

    def __init_subclass__(cls) -> None:
        for name, inherited in cls.model_fields.items():  # a new default keeps its key's rules
            if name in vars(cls) and not isinstance(default := vars(cls)[name], FieldInfo):
                field = internal(default) if inherited.exclude else Field(default)
                field.metadata += inherited.metadata
                setattr(cls, name, field)
        for name, annotation in inspect.get_annotations(cls).items():
            if name != "name" and any(_is_behaviour(base, name) for base in cls.__mro__[1:]):
                raise DataError(
                    f"{cls.__name__} has a key {name}, a name that is taken. Rename it."
                )
            # A part is made before a scenario gives its keys, so each needs some default.
            if not (
                name in cls.model_fields or hasattr(cls, name) or "ClassVar" in str(annotation)
            ):
                setattr(cls, name, REQUIRED)

    @classmethod
    def __pydantic_init_subclass__(cls, **_: Any) -> None:
        cls.declared_keys = {
            name.lower(): Key(name, field)
            for name, field in cls.model_fields.items()
            if not (field.exclude or isinstance(field.default, Keyed))
        }

    @property
    def changed_keys(self) -> dict[str, Any]:
        """Its numbers and words that differ from its class's defaults. They count as given."""
        found = ((n, key, getattr(self, key.attribute)) for n, key in self.declared_keys.items())
        return {
            n: v
            for n, key, v in found
            if isinstance(v, int | float | str) and v != key.field.default
        }

    def with_fields(self, **fields: Any) -> Self:
        """Return a copy with other values, which are not checked."""
        copy = self.model_copy(update=fields)
        for name in vars(copy).keys() - type(self).model_fields.keys():
            if isinstance(getattr(type(self), name, None), cached_property):
                del vars(copy)[name]
        copy.__post_init__()
        return copy

    def model_post_init(self, context: Any) -> None:
        self.__post_init__()

    def __post_init__(self) -> None:
        """Check or prepare what follows from the keys, once they are set."""
