"""FedBuff."""

from clients.support.keys import key
from strategies.algorithm import Algorithm
from strategies.optimizers import SGD
from strategies.schedulers.buffer import Buffer


class TunedSGD(SGD, plain=True, linear=True, deterministic=True):
    """Published codes scale the buffer's sum in five ways, so the server's step is tuned."""

    server_step: float = key(1.0, gt=0, tune=(0.01, 100), scales_step=True)


class FedBuff(Algorithm):
    """FedAvg in which nobody waits: the server updates whenever its `Buffer` is full.

    From Nguyen et al., "Federated Learning with Buffered Asynchronous Aggregation".
    """

    server = TunedSGD()
    round_scheduler = Buffer()
