"""FedAvg with momentum on the server."""

from strategies.algorithm import Algorithm
from strategies.optimizers import Momentum


class FedAvgM(Algorithm):
    """Local SGD, whose mean change the server takes as a gradient for `Momentum`.

    From Hsu, Qi and Brown, "Measuring the Effects of Non-Identical Data Distribution for Federated
    Visual Classification".
    """

    server = Momentum()
