"""The state of parts. Each has its own, so any two of them compose.

A state is named arrays with a row for each lane. A part's names stand under its place in the
algorithm, as in `server.m`, and the algorithm's own under none.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from clients.support.arrays import Arrays, Floats, checked
from clients.support.errors import DataError


class _Guarded(dict[str, Floats]):
    """State that refuses to be asked for a part's array by its bare name."""

    whole: Arrays

    def __contains__(self, name: Any) -> bool:
        if super().__contains__(name):
            return True
        for full in (each for each in self.whole if each.endswith(f".{name}")):
            raise DataError(
                f"the state {name!r} is a part's own. An Algorithm reads it as {full!r}."
            )
        return False

    def __missing__(self, name: str) -> Floats:
        self.__contains__(name)
        raise KeyError(name)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401


def guarded_state(state: Arrays, whole: Arrays | None = None) -> Arrays:
    """Return some or all of the state, such that `state.get("m", 0)` cannot miss a part's in silence."""
    whole = whole or state
    if not any("." in name for name in whole):
        return state
    view = _Guarded(state)
    view.whole = whole
    return view


def first_state(place: str, init: Callable[[Floats], Arrays], x: Floats) -> Arrays:
    """Return the state that a part's `init` begins, under its place."""
    return {
        place + name: checked(v, (len(x), *np.shape(v)[1:]), f"{named(init)}, for {name!r},")
        for name, v in init(x).items()
    }


def call_part(
    place: str, method: Callable[..., Any], *inputs: Floats, state: Arrays, context: Any
) -> tuple[Any, Arrays]:
    """Return what a part's method gives, and the changes of its state under its place.

    The part may read the algorithm's state. It changes its own by returning or assigning arrays.
    """
    own = {n.removeprefix(place): v for n, v in state.items() if n.startswith(place)}
    seen = guarded_state({n: v for n, v in state.items() if "." not in n} | own, state)
    result = method(*inputs, seen, context)
    value, changes = result if isinstance(result, tuple) and len(result) == 2 else (result, {})
    if isinstance(changes, dict):
        if not (seen or changes):
            return value, changes
        after = (seen | changes).items()
        changes = {n: v for n, v in after if n in own or v is not state.get(n)}
    return value, {place + n: v for n, v in checked_changes(changes, own, method).items()}


def checked_changes(changes: Any, state: Arrays, method: Callable[..., Any]) -> Arrays:
    """Return the changes of state that a method gave, if they fit the state."""
    if not isinstance(changes, dict | Mapping):  # a dict is far quicker to recognize
        raise DataError(f"{named(method)} must give its state as a dict of arrays")
    if not changes:
        return {}
    for name in changes.keys() - state.keys():
        raise DataError(
            f"{named(method)} returned the state {name!r}, which its `init` has not begun"
        )
    return {
        name: checked(values, state[name].shape, f"{named(method)}, for the state {name!r},")
        for name, values in changes.items()
    }


def named(method: Any) -> str:
    """Return a bound method's name for a message, as in "TopK.apply"."""
    return f"{type(method.__self__).__name__}.{method.__name__}"
