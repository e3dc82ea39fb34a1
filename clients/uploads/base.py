"""The interface of upload transforms."""

from collections.abc import Mapping
from typing import Any, Self

from clients.solvers.client import Client
from clients.support.arrays import Arrays, Floats
from clients.support.errors import DataError
from clients.support.parts import Part


class Upload(Part):
    """A change to each client's message. The state from `init` is each client's own, and lasts.

    >>> import fedbatch, numpy as np
    >>> class Half(fedbatch.Upload):
    ...     def apply(self, message, state, client):
    ...         return message.astype(np.float16)
    ...     def upload_bytes(self, dim, itemsize):
    ...         return 2 * dim
    >>> half = {"kind": "fedavg", "compress": Half, "step": 0.1}
    >>> fedbatch.run({"M": 1, "H": 1, "K": 1, "strategies": [half]}).summary["results"][0]["bytes_up"]
    40
    """

    def apply(self, message: Floats, state: Arrays, client: Client) -> Any:
        """Return the message as the server will read it, or a pair of it and the state that changed.

        Args:
            message: One vector a lane. A message of several arrays comes joined into one.
            state: The clients' state, by name.
            client: The source of each lane's client number and random numbers.
        """
        raise DataError(f"{self.name} needs a method apply(self, message, state, client)")

    def upload_bytes(self, dim: int, itemsize: int) -> float | None:
        """Return the size of a message of `dim` numbers, or None if this part leaves it as it was."""
        return None

    @property
    def outlasts_round(self) -> bool:
        """Whether a client's last message still counts in the rounds that it misses."""
        return False

    @property
    def has_feedback(self) -> bool:
        """Whether it makes up for its own errors in later rounds."""
        return False

    def inside_feedback(self) -> Self:
        """Return it as it works in an algorithm that makes up for its errors, as SCAFFOLD does."""
        return self

    def placed_over(self, current: Any, given: Mapping[str, Any]) -> Any:
        return (*current, self)
