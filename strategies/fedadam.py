"""FedAvg with Adam on the server."""

from strategies.algorithm import Algorithm
from strategies.optimizers import Adam


class FedAdam(Algorithm):
    """Local SGD, whose mean change the server takes as a gradient for `Adam`.

    From Reddi et al., "Adaptive Federated Optimization".
    """

    server = Adam()
