"""FedAvg, or local SGD."""

from clients.solvers import LocalSGD
from strategies.algorithm import Algorithm


class FedAvg(Algorithm):
    """From x, client i takes H steps yᵢ ← yᵢ − η·gᵢ(yᵢ). Then x ← meanᵢ yᵢ.

    One round is one-shot averaging, and one client is plain SGD. From McMahan et al.,
    "Communication-Efficient Learning of Deep Networks from Decentralized Data".
    """

    solver = LocalSGD()
    theorems = "local"
