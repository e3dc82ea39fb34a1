"""What all the parts of an algorithm share: keys, traits and explicit state."""

import dataclasses
import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Self, dataclass_transform

import numpy as np

from clients.support.arrays import Arrays, Floats

REQUIRED: Any = type("Required", (), {"__repr__": lambda _: "required"})()
"""Is the default of a key that a scenario must give."""

NEGLIGIBLE = 0.05
"""The share of a round's move that a key may change, and still be said to do next to nothing."""


@dataclass(frozen=True)
class Rules:
    """What `key` was told."""

    bounds: Mapping[str, float] = field(default_factory=dict)
    tune: tuple[float, float] | None = None
    on_request: bool = False
    unit: str = ""
    by_lane: bool = True
    fixed: str = ""
    off: float | None = None
    scales_step: bool = False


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
    **bounds: float,
) -> Any:
    """Declare a part's scenario key, with more than a default.

    Args:
        default: Its value where the scenario gives none.
        tune: The range in which it is tuned along with the step.
        on_request: Tune it only where the scenario says `tune`.
        unit: "curvature" if that range counts in the clients' mean L.
        by_lane: Whether tuning may pass it as a [lanes, 1] array. Whole numbers never are.
        fixed: The reason why it cannot be tuned, if it cannot.
        off: The value at which it does nothing, if that is not its default. Tuning always tries it.
        scales_step: Whether it multiplies the step's effect, as a server's step does.
        bounds: Any of `gt`, `ge`, `lt` and `le`.

    Returns:
        A dataclass field.

    >>> import fedbatch
    >>> class Shrink(fedbatch.Upload):
    ...     share: float = fedbatch.key(0.5, gt=0, le=1, tune=(0.01, 1))
    ...     def apply(self, message, state, client):
    ...         return self.share * message
    >>> Shrink()
    Shrink(share=0.5)
    """
    if unknown := set(bounds) - {"gt", "ge", "lt", "le"}:
        raise TypeError(f"key() got an unexpected keyword argument {unknown.pop()!r}")
    rules = Rules(bounds, tune, on_request, unit, by_lane, fixed, off, scales_step)
    return field(default=default, metadata={Rules: rules})


@dataclass(frozen=True)
class Traits:
    """What a part declares beside its base class. A subclass inherits none of it."""

    plain: bool = False
    """Says that it is a textbook step of minibatch or local SGD, when its keys are neutral."""
    linear: bool = False
    """Says that its result is an affine function of its inputs and the noise."""
    deterministic: bool = False
    """Says that it draws no random numbers of its own."""
    fuses: bool = False
    """Says that it still holds when all of a lane's clients are summed first, as kernels do."""


@dataclass_transform(kw_only_default=True, frozen_default=True)
@dataclass(frozen=True)
class Part:
    """A frozen dataclass whose annotated attributes are its scenario keys."""

    traits: ClassVar[Traits] = Traits()

    def __init_subclass__(cls, **traits: bool) -> None:
        cls.traits, own = Traits(**traits), inspect.get_annotations(cls)
        for name, inherited in ((f.name, f) for f in dataclasses.fields(cls)):
            # A new default keeps its key's type and rules.
            if name in vars(cls) and not isinstance(default := vars(cls)[name], dataclasses.Field):
                own.setdefault(name, inherited.type)
                if "ClassVar" not in str(own[name]):
                    default = tuple(default) if isinstance(default, list) else default
                    setattr(cls, name, field(default=default, metadata=inherited.metadata))
        for name, annotation in own.items():
            if not hasattr(cls, name) and "ClassVar" not in str(annotation):
                setattr(cls, name, REQUIRED)
        cls.__annotations__ = own
        dataclass(kw_only=True, frozen=True)(cls)

    def init(self, x: Floats) -> Arrays:
        """Return the part's state before the first round, given the first model."""
        return {}

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def is_neutral(self) -> bool:
        """Says that its keys leave a `plain` part as the textbook has it."""
        return True

    def is_nearly_neutral(self, travel: float) -> bool:
        """Return whether it hardly departs from the textbook, if a round's steps add up to `travel`."""
        return self.is_neutral

    def step_scale(self, scale: float, on_gradients: bool) -> float:
        """Return about the step that suits a method with this part, given the one without it.

        `on_gradients` is whether the method's messages are gradients, and not changes of the model.
        """
        return scale

    def with_keys(self, values: Mapping[str, Any], by_lane: Mapping[str, Floats]) -> Self:
        """Return a copy with other values, of which some may be [lanes, 1] arrays."""
        copy = dataclasses.replace(self, **{**values, **by_lane})
        vars(copy)["_by_lane"] = (*vars(self).get("_by_lane", ()), *by_lane)
        return copy

    def at(self, lanes: Any) -> Self:
        """Return the part as these lanes see it."""
        if not self._varying:
            return self

        def chosen(value: Any) -> Any:
            if isinstance(value, tuple):
                return tuple(map(chosen, value))
            return value.at(lanes) if isinstance(value, Part) else value[lanes]

        return self.with_keys({name: chosen(getattr(self, name)) for name in self._varying}, {})

    @cached_property
    def _varying(self) -> list[str]:
        def holds_varying(value: Any) -> bool:
            if isinstance(value, tuple):
                return any(map(holds_varying, value))
            return isinstance(value, Part) and bool(value._varying)

        holders = (f.name for f in dataclasses.fields(self) if holds_varying(getattr(self, f.name)))
        return [*vars(self).get("_by_lane", ()), *holders]


def is_zero(value: Any) -> bool:
    """Return whether a key is switched off. One that differs by lane never is."""
    return np.ndim(value) == 0 and not value
