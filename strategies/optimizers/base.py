"""The interface of server optimizers."""

from typing import Any

from clients.protocol.rounds import Round
from clients.support.arrays import Arrays, Floats
from clients.support.errors import DataError
from clients.support.parts import Part


class ServerOptimizer(Part):
    """A rule that moves the server's model. The state from `init` is the server's.

    >>> import fedbatch, numpy as np
    >>> class Signum(fedbatch.ServerOptimizer):
    ...     server_step: float = 0.25
    ...     def update(self, x, aggregate, state, round):
    ...         return x - self.server_step * np.sign(aggregate)
    >>> method = {"kind": "fedavg", "server_optimizer": Signum, "step": 0.1}
    >>> results = fedbatch.run({"M": 2, "H": 2, "K": 1, "x0": 1, "strategies": [method]})
    >>> float(results.models[0]["x"][0])
    0.75
    """

    def update(self, x: Floats, aggregate: Floats, state: Arrays, round: Round) -> Any:
        """Return the next model, or a pair of it and the state that changed.

        Args:
            x: The model, as [lanes, dim].
            aggregate: G, which points uphill. Gradients come multiplied by the step.
            state: The server's state, by name.
            round: The round in hand.
        """
        raise DataError(f"{self.name} needs a method update(self, x, aggregate, state, round)")
