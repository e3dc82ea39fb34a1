"""The interface of aggregators."""

from typing import Any, ClassVar

from clients.protocol.rounds import Round
from clients.support.arrays import Arrays, Floats
from clients.support.errors import DataError
from clients.support.parts import Part


class Aggregator(Part):
    """Combines a round's messages. The state from `init` is the server's.

    >>> import fedbatch, numpy as np
    >>> class Midrange(fedbatch.Aggregator):
    ...     def combine(self, messages, weights, state, round):
    ...         return (messages.min(axis=0) + messages.max(axis=0)) / 2
    >>> method = {"kind": "batched_fl", "aggregate": Midrange, "step": 0.5}
    >>> results = fedbatch.run({"M": 3, "H": 1, "K": 400, "strategies": [method]})
    >>> bool(results.table["mean"][0] < 1e-12)
    True
    """

    screens: ClassVar[bool] = False
    """Says that a message that is not finite is counted, and replaced by zero."""
    acts_when_empty: ClassVar[bool] = False

    def combine(self, messages: Floats, weights: Floats, state: Arrays, round: Round) -> Any:
        """Return one vector a lane, or a pair of it and the state that changed.

        Args:
            messages: Those of the round's clients in their order, as [clients, lanes, dim].
            weights: Their weights, as [clients, lanes, 1].
            state: The server's state, by name.
            round: The round in hand.
        """
        raise DataError(
            f"{self.name} needs a method combine(self, messages, weights, state, round)"
        )
