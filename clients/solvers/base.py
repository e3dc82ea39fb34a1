"""The interface of local solvers."""

from typing import Any, ClassVar

from clients.solvers.client import Client
from clients.support.arrays import Arrays, Floats
from clients.support.errors import DataError
from clients.support.parts import Part


class LocalSolver(Part):
    """What a client computes in a round. The state from `init` is each client's own, and lasts.

    >>> import fedbatch
    >>> class MySGD(fedbatch.LocalSolver):
    ...     def solve(self, x, state, client):
    ...         y = x
    ...         for step in client.steps:
    ...             y = y - step * client.gradient(y)
    ...         return x - y
    >>> mine = {"kind": "fedavg", "client_optimizer": MySGD, "step": 0.1, "label": "mine"}
    >>> list(fedbatch.run({"M": 2, "H": 3, "K": 4, "strategies": [mine]}).table["samples"])
    [24]
    """

    sends_gradient: ClassVar[bool] = False
    """Whether the message is a gradient, which the server multiplies by the step."""
    sends: ClassVar[tuple[str, ...]] = ("update",)
    """The names of the message's arrays that are like the model."""

    def solve(self, x: Floats, state: Arrays, client: Client) -> Any:
        """Return the message, or a pair of it and the state that changed.

        Args:
            x: The server's model, as [lanes, dim].
            state: The clients' state, by name.
            client: The source of gradients, step sizes and random numbers.

        Returns:
            An array like x, or a dict of several. It points uphill, as x − y does.
        """
        raise DataError(f"{self.name} needs a method solve(self, x, state, client)")

    def minibatch_size(self, H: int, M: int) -> int | None:
        """Return the samples that a client puts into each update, if this is minibatch SGD."""
        return None
