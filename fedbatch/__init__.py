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
    from clients.solvers import LocalSolver
    from clients.support.keys import key
    from clients.uploads import Upload
    from fedbatch import parts
    from fedbatch.api.results import Results, load
    from fedbatch.api.run import run
    from fedbatch.scenario.schema import Scenario
    from strategies.aggregators import Aggregator
    from strategies.algorithm import Algorithm
    from strategies.flower.exported.named import (
        Accelerated,
        BatchedFL,
        FedAdam,
        FedAvg,
        FedAvgM,
        FedProx,
        FedYogi,
        Minibatch,
    )
    from strategies.flower.exported.reply import reply
    from strategies.flower.exported.strategy import FlowerStrategy
    from strategies.flower.exported.torch_app import batches, follow
    from strategies.optimizers import ServerOptimizer
    from strategies.samplers.base import ClientSampler

__all__ = [
    "Accelerated",
    "Aggregator",
    "Algorithm",
    "BatchedFL",
    "ClientSampler",
    "FedAdam",
    "FedAvg",
    "FedAvgM",
    "FedProx",
    "FedYogi",
    "FlowerStrategy",
    "InputError",
    "LocalSolver",
    "Minibatch",
    "Objective",
    "Results",
    "RunError",
    "Scenario",
    "ServerOptimizer",
    "Upload",
    "batches",
    "follow",
    "key",
    "load",
    "parts",
    "reply",
    "run",
]

# Imported on first use: `--help` and each deployed message would otherwise pay for all of them.
_HOMES = {
    "clients.objectives._plugin": "Objective",
    "clients.support.keys": "key",
    "clients.solvers": "LocalSolver",
    "clients.uploads": "Upload",
    "fedbatch.api.results": "Results load",
    "fedbatch.api.run": "run",
    "fedbatch.scenario.schema": "Scenario",
    "strategies.aggregators": "Aggregator",
    "strategies.algorithm": "Algorithm",
    "strategies.flower.exported.named": "Accelerated BatchedFL FedAdam FedAvg FedAvgM FedProx FedYogi Minibatch",
    "strategies.flower.exported.reply": "reply",
    "strategies.flower.exported.strategy": "FlowerStrategy",
    "strategies.flower.exported.torch_app": "batches follow",
    "strategies.optimizers": "ServerOptimizer",
    "strategies.samplers.base": "ClientSampler",
}

import_guard.install()


def __getattr__(name: str) -> Any:
    if name == "parts":
        return import_module("fedbatch.parts")
    for home, names in _HOMES.items():
        if name in names.split():
            return getattr(import_module(home), name)
    raise AttributeError(f"module 'fedbatch' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
