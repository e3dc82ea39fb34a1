"""The algorithms, a file each, and the server's parts. Internal: only `fedbatch` is public."""

import pkgutil
from functools import cache
from importlib import import_module

from strategies.algorithm import Algorithm

ALIASES = {"batched_sgd": "batched_fl", "local_sgd": "fedavg", "sgd": "fedavg"}


@cache
def built_in() -> dict[str, type[Algorithm]]:
    """Return each algorithm that is named like its file or package, by that name."""
    modules = (found.name for found in pkgutil.iter_modules(__path__) if found.name != "algorithm")
    return {
        module: cls
        for module in modules
        for name, cls in vars(import_module(f"{__name__}.{module}")).items()
        if name.lower() == module.replace("_", "")
        and isinstance(cls, type)
        and issubclass(cls, Algorithm)
    }
