"""Where a wrapper's or a mod's noise would not cover what an algorithm does."""

import inspect
import traceback
from typing import Any

from flwr.serverapp import strategy as stock

from strategies.algorithm import Algorithm

_PRIVACY_WRAPPERS = tuple(
    getattr(stock, name) for name in stock.__all__ if name.startswith("DifferentialPrivacy")
)
VARIATES_ESCAPE = (
    "cannot run under a wrapper or a mod that changes the model, as those for privacy do. Its variates come "
    "of the nodes' own models, and would get around the noise. Use Batched FL or FedAvg."
)


def sends_more_than_model(algorithm: Algorithm) -> bool:
    return algorithm.overrides("broadcast") or bool(algorithm.totals)


def calling_wrapper() -> Any:
    """Return the one of Flower's DP wrappers that is calling the strategy, if any is.

    Nothing else tells a strategy that it is wrapped before its first model is released.
    """
    callers = (
        frame.f_locals.get("self") for frame, _ in traceback.walk_stack(inspect.currentframe())
    )
    return next((caller for caller in callers if isinstance(caller, _PRIVACY_WRAPPERS)), None)


def require_covered(algorithm: Algorithm, wrapper: Any) -> None:
    """Refuse an algorithm in which one node can move the model further than the wrapper's noise assumes."""
    if sends_more_than_model(algorithm):
        raise RuntimeError(f"{algorithm.name} {VARIATES_ESCAPE}")
    is_mean = all(
        p.traits.plain and p.is_neutral for p in (algorithm.server, algorithm.aggregation)
    )
    draws_weights = algorithm.sampler or (
        algorithm.overrides("allot") and not algorithm.declares("deterministic")
    )
    reweighs = draws_weights or algorithm.overrides("server_update")
    if wrapper.noise_multiplier and (reweighs or not is_mean):
        raise RuntimeError(
            f"{type(wrapper).__name__} sizes its noise for a plain mean of the nodes' models, and {algorithm.name} "
            "with these keys is none, so the noise would be too little. Wrap BatchedFL, FedAvg or FedProx, "
            "without a server optimizer, a robust rule or ef21."
        )
