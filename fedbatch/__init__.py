"""Choose a federated optimizer and its H and K, and defend the choice.

results = fedbatch.run("drift", set={"heterogeneity": 1})
results.table
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fedbatch.base import import_guard
from fedbatch.base.build import __version__ as __version__
from fedbatch.base.errors import InputError, RunError

if TYPE_CHECKING:
    from clients.objectives._plugin import Objective
    from fedbatch.api.results import Results, load
    from fedbatch.api.run import run
    from fedbatch.scenario.schema import Scenario
    from strategies import BatchedFL, FedAvg, Minibatch
    from strategies.conventional import reply
    from strategies.plugin import Strategy

__all__ = [
    "BatchedFL",
    "FedAvg",
    "InputError",
    "Minibatch",
    "Objective",
    "Results",
    "RunError",
    "Scenario",
    "Strategy",
    "load",
    "reply",
    "run",
]

# Imported on first use: `--help` and each deployed message would otherwise pay for all of them.
_HOMES = {
    "BatchedFL": "strategies",
    "FedAvg": "strategies",
    "Minibatch": "strategies",
    "Results": "fedbatch.api.results",
    "Scenario": "fedbatch.scenario.schema",
    "Objective": "clients.objectives._plugin",
    "Strategy": "strategies.plugin",
    "reply": "strategies.conventional",
    "load": "fedbatch.api.results",
    "run": "fedbatch.api.run",
}

import_guard.install()


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fedbatch' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
