"""Where a wrapper's or a mod's noise would not cover what an algorithm does."""

import logging

import numpy as np

from clients.support.arrays import Floats
from strategies.algorithm import Algorithm

VARIATES_ESCAPE = (
    "cannot run under a wrapper or a mod that changes the model, as those for privacy do. Its variates come "
    "of the nodes' own models, and would get around the noise. Use Batched FL or FedAvg."
)


def sends_more_than_model(algorithm: Algorithm) -> bool:
    return algorithm.overrides("broadcast") or bool(algorithm.totals)


def warn_of_sensitivity(algorithm: Algorithm, weights: Floats) -> None:
    """Say so if one node can move the model further than Flower's DP wrappers size their noise for."""
    is_mean = all(
        p.traits.plain and p.is_neutral for p in (algorithm.server, algorithm.aggregation)
    )
    if not is_mean or np.ptp(weights) > 0.02 * weights.max():
        logging.getLogger("flwr").warning(
            "A wrapper changes the model. If it is for privacy, its noise is too little: it assumes a plain mean "
            'of equal weights. Use BatchedFL, FedAvg or FedProx, with weights="uniform" and no robust rule.'
        )
