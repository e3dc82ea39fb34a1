"""How kernels are compiled and cached."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba import extending
from numba.core import event

Function = Callable[..., Any]

# Kernels allocate nothing, so they can go without reference counts, which threads contend for.
_OPTIONS: Any = {"error_model": "numpy", "_nrt": False}

_SOURCES = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
).hexdigest()[:12]


def kernel(function: Function) -> Any:
    """Mark an entry point, which runs without the GIL and is cached on disk if it can be."""
    # numba's cache watches the function's own file alone, and would miss a changed helper.
    function.__qualname__ += f"_{_SOURCES}"
    with suppress(RuntimeError):  # neither the install nor the user's cache can be written
        return numba.njit(cache=True, nogil=True, **_OPTIONS)(function)
    return numba.njit(nogil=True, **_OPTIONS)(function)


def helper(function: Function) -> Any:
    """Mark a function that only kernels call."""
    return extending.register_jitable(**_OPTIONS)(function)


def inline(function: Function) -> Any:
    """Mark a small helper, whose packs stay in registers."""
    return extending.register_jitable(forceinline=True, **_OPTIONS)(function)


def implements(generic: Function, data_class: type) -> Callable[[Function], Function]:
    """Make a function what kernels run for `generic` when its first argument is a `data_class`."""

    def register(function: Function) -> Function:
        def choose(data: Any, *_: Any) -> Function | None:
            return function if getattr(data, "instance_class", None) is data_class else None

        extending.overload(generic, jit_options=_OPTIONS, strict=False)(choose)
        return function

    return register


class _Compilations(event.Listener):
    running = 0

    def on_start(self, _: Any) -> None:
        self.running += 1

    def on_end(self, _: Any) -> None:
        self.running -= 1


_compilations = _Compilations()
event.register("numba:compile", _compilations)


def is_compiling() -> bool:
    return _compilations.running > 0
