"""What is the same in Flower and here, under other names. This module needs nothing of Flower."""

OUR_KEYS = {
    "proximal_mu": "prox",
    "server_learning_rate": "server_step",
    "server_momentum": "server_momentum",
    "eta": "server_step",
    "eta_l": "step",
    "beta_1": "beta1",
    "beta_2": "beta2",
    "tau": "tau",
}
"""Our key for each argument of Flower's strategies."""

SERVER_OPTIMIZERS = {
    "FedAvg": "sgd",
    "FedProx": "sgd",
    "FedAvgM": "momentum",
    "FedAdagrad": "adagrad",
    "FedAdam": "adam",
    "FedYogi": "yogi",
}
"""Flower's strategies that we have too, each with its server optimizer."""

ONLY_AVERAGING = ("Bulyan", "FedAvg", "FedMedian", "FedProx", "FedTrimmedAvg", "Krum", "MultiKrum")
"""Flower's strategies whose model is some average of the nodes', and so is sound for buffers."""

NAMED_STRATEGIES = (
    "Accelerated",
    "BatchedFL",
    "FedAdam",
    "FedAvg",
    "FedAvgM",
    "FedProx",
    "FedYogi",
    "Minibatch",
)
"""Our algorithms that `fedbatch` has as Flower strategies under their own names."""
