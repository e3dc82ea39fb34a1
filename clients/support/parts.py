"""What all the parts of an algorithm share: keys, traits, and parts within parts."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import ConfigDict

from clients.support.arrays import Arrays, Floats
from clients.support.keys import Key, Keyed, internal
from clients.support.setting import Setting

NEGLIGIBLE = 0.05
"""The share of a round's move that a key may change, and still be said to do next to nothing."""


@dataclass(frozen=True)
class Traits:
    """What a part declares beside its base class. A subclass inherits none of it."""

    kind: str = ""
    """The word that picks a built-in part in a scenario, as in `aggregate: median`."""
    added_by: str = ""
    """The scenario key that adds a built-in part to any strategy, as `clip` does."""
    plain: bool = False
    """Whether it is a textbook step of minibatch or local SGD, when its keys are neutral."""
    linear: bool = False
    """Whether its result is an affine function of its inputs and the noise."""
    deterministic: bool = False
    """Whether it draws no random numbers of its own."""
    fuses: bool = False
    """Whether it still holds when all of a lane's clients are summed first, as kernels do."""


class Part(Keyed):
    """A stage of a round. It never changes: its keys are fixed, and its state is passed to it."""

    model_config = ConfigDict(frozen=True)

    traits: ClassVar[Traits] = Traits()
    refused_as: ClassVar[str] = ""
    """Its name in an algorithm's `refuses`, if that is not the key that brings it in."""
    key_prefix: str = internal("")
    """What begins its keys' names where they stand under another key, as in `compress.share`."""

    def __init_subclass__(cls, **traits: Any) -> None:
        super().__init_subclass__()
        cls.traits = Traits(**traits)

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_"):
            raise AttributeError(f"a part never changes, so {name} must be state or a property")
        super().__setattr__(name, value)

    def init(self, x: Floats) -> Arrays:
        """Return the part's state before the first round, given the first model as [lanes, dim]."""
        return {}

    def settle(self, setting: Setting) -> dict[str, Any]:
        """Return the values of its keys that follow from the setting. A `KeyFault` refuses it."""
        return {}

    def placed_over(self, current: Any, given: Mapping[str, Any]) -> Any:
        """Return what takes its place in an algorithm, when a scenario's `given` keys bring it in."""
        return self

    @cached_property  # unlike a property, it gives way to a key of this name
    def name(self) -> str:
        return type(self).__name__

    @property
    def is_neutral(self) -> bool:
        """Whether its keys leave a `plain` part as the textbook has it."""
        return True

    def is_nearly_neutral(self, travel: float) -> bool:
        """Return whether it hardly departs from the textbook, if a round's steps add up to `travel`."""
        return self.is_neutral

    def suited_step(self, scale: float, on_gradients: bool) -> float:
        """Return about the step that suits a method with this part, given the one without it.

        `on_gradients` is whether the method's messages are gradients, and not changes of the model.
        """
        return scale

    @property
    def flower_config(self) -> dict[str, float]:
        """What it has a user's own ClientApp add to plain local SGD."""
        return {}

    @cached_property
    def parts(self) -> list["Part"]:
        """All the parts within it, each after those within that one."""
        inner = (part for held in self._held().values() for part in _each(held))
        return [each for part in inner for each in (*part.parts, part)]

    @cached_property
    def own_keys(self) -> dict[str, Key]:
        """Its keys, by their names in a strategy."""
        return {self.key_prefix + name: key for name, key in self.declared_keys.items()}

    def with_values(self, values: Mapping[str, Any]) -> Self:
        """Return it with these keys set, in all the parts that have them. Any may be [lanes, 1]."""
        if all(map(values.keys().isdisjoint, [self.own_keys, *(p.own_keys for p in self.parts)])):
            return self
        fields = {key.attribute: values[n] for n, key in self.own_keys.items() if n in values}
        for place, held in self._held().items():
            changed = tuple(part.with_values(values) for part in _each(held))
            fields[place] = changed if isinstance(held, tuple) else changed[0]
        return self.with_fields(**fields)

    def at(self, lanes: Any) -> Self:
        """Return the part as these lanes see it."""
        if not self._by_lane:
            return self
        return self.with_values({name: values[lanes] for name, values in self._by_lane.items()})

    @cached_property
    def _by_lane(self) -> Arrays:
        return {
            name: value
            for part in (self, *self.parts)
            for name, key in part.own_keys.items()
            if key.number_type and isinstance(value := getattr(part, key.attribute), np.ndarray)
        }

    def _held(self) -> dict[str, Any]:
        """Return its internal fields that hold a part, or a tuple of them."""
        fields = (name for name, field in type(self).model_fields.items() if field.exclude)
        return {n: held for n in fields if isinstance(held := getattr(self, n), Part | tuple)}


def _each(held: Any) -> tuple[Part, ...]:
    return held if isinstance(held, tuple) else (held,)


def is_zero(value: Any) -> bool:
    """Return whether a key is switched off. One that differs by lane never is."""
    return np.ndim(value) == 0 and not value
