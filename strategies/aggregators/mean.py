"""The weighted mean."""

from clients.protocol.rounds import Round
from clients.support.arrays import Arrays, Floats
from strategies.aggregators.base import Aggregator


class Mean(Aggregator, kind="mean", plain=True, linear=True, deterministic=True, fuses=True):
    """The weighted mean Σ wᵢuᵢ. Clients usually work it out themselves, and send no single message."""

    def combine(self, messages: Floats, weights: Floats, state: Arrays, round: Round) -> Floats:
        return (weights * messages).sum(axis=0)
