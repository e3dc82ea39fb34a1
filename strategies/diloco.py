"""DiLoCo."""

from clients.solvers import AdamW
from strategies.algorithm import Algorithm
from strategies.optimizers import Nesterov


class DiLoCo(Algorithm):
    """Local AdamW, whose moments stay with each client, and Nesterov's momentum on the server.

    From Douillard et al., "DiLoCo: Distributed Low-Communication Training of Language Models".
    """

    solver = AdamW()
    server = Nesterov(server_step=0.7)
