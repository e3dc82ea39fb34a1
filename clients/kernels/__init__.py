"""numba kernels. They work on tiles of 16 or 32 lanes, and no lane's result depends on another's.

Cohorts reach the modules as attributes of this package, which imports them on first use: loading
numba takes a deployed node longer than answering a small request without it.
"""

from importlib import import_module
from typing import Any


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    return import_module(f"{__name__}.{name}")
