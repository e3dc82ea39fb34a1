"""The objectives. Each public module or package in here adds its `ObjectiveKeys` to scenarios."""

import pkgutil
from importlib import import_module

from clients.objectives._keys import ObjectiveKeys


def built_in() -> list[type[ObjectiveKeys]]:
    """Return the keys of every objective that is defined here."""
    names = [found.name for found in pkgutil.iter_modules(__path__) if found.name[0] != "_"]
    return [
        value
        for module in (import_module(f"{__name__}.{name}") for name in names)
        for value in vars(module).values()
        if isinstance(value, type)
        and issubclass(value, ObjectiveKeys)
        and value.__module__ == module.__name__
    ]
