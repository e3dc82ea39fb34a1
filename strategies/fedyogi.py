"""FedAvg with Yogi on the server."""

from strategies.algorithm import Algorithm
from strategies.optimizers import Yogi


class FedYogi(Algorithm):
    """Local SGD, whose mean change the server takes as a gradient for `Yogi`.

    From Reddi et al., "Adaptive Federated Optimization".
    """

    server = Yogi()
