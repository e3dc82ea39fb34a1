"""Batched FL: one refined update a round."""

from clients.solvers import MeanGradient
from strategies.algorithm import Algorithm


class BatchedFL(Algorithm):
    """Client i averages H gradients, all at x, into ḡᵢ. Then x ← x − α·meanᵢ ḡᵢ.

    No client leaves x, so none can drift. With one client this is Batched SGD.
    From "High-Probability Convergence of SGD via Batched Updates".
    """

    solver = MeanGradient()
    theorems = "minibatch"
