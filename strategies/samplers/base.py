"""The interface of client samplers, and the draws that they make."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from clients import kernels
from clients.protocol.rounds import Round
from clients.protocol.turns import Turns
from clients.support import streams
from clients.support.arrays import Floats, Ints, checked
from clients.support.errors import DataError
from clients.support.parts import Part


class ClientSampler(Part):
    """A rule that chooses each round's clients.

    >>> import fedbatch, numpy as np
    >>> class InTurn(fedbatch.ClientSampler):
    ...     def choose(self, round):
    ...         weights = np.zeros((len(round.weights), len(round.trials)))
    ...         weights[round.index % len(weights)] = 1
    ...         return weights
    >>> class Relay(fedbatch.Algorithm):
    ...     sampler = InTurn()
    >>> relay = {"kind": Relay, "step": 0.1}
    >>> list(fedbatch.run({"M": 3, "H": 2, "K": 5, "strategies": [relay]}).table["samples"])
    [10]
    """

    is_independent: ClassVar[bool] = False
    """Whether it draws clients independently. Their weights are then right on average, and never rescaled."""
    present_stand_for_all: ClassVar[bool] = False
    """Whether those who take part in a round stand for all, as in Flower, which favours small clients."""

    draws_fixed_number: ClassVar[bool] = False
    """Whether it always invites as many clients as the scenario asks for."""

    def choose(self, round: Round) -> Floats:
        """Return each client's weight in this round's average as [M, lanes], with 0 for the absent."""
        raise DataError(f"{self.name} needs a method choose(self, round)")

    def turns(self, round: Round) -> Turns:
        """Return the turns of the invited clients."""
        shape = len(round.weights), len(round.trials)
        return Turns.from_weights(
            checked(self.choose(round), shape, f"{self.name}.choose"), round.counts
        )

    def among(self, round: Round, online: Any, online_share: float) -> tuple[Turns, Any]:
        """Return the invited of the clients that are online, as [lanes, M], and each lane's `presence`."""
        lanes = len(round.trials)
        drawn = self.turns(round).listed(lanes)
        left = drawn.take(online[drawn.lanes, drawn.clients])
        if self.is_independent:
            return replace(left, weights=left.weights / online_share), 1.0
        return left.weighing_as(drawn, lanes), self.presence(drawn, left, round)

    def is_poisson(self, participation: float) -> bool:
        """Return whether each client joins on its own, with the chance `participation`."""
        return participation == 1 and not self.is_independent

    def invites_all(self, participation: float, participants: int, M: int) -> bool:
        """Return whether every client is in every round, at its own weight."""
        return participants == M and self.draws_fixed_number

    def least_chance(self, weights: Floats, participation: float, participants: int) -> float:
        """Return about the chance that the rarest client is invited to a round."""
        return participation

    def presence(self, invited: Turns, left: Turns, round: Round) -> Any:
        """Return the weight of the turns `left` after dropouts, over the most that as many could have.

        Their average leans to small clients. Counted by this share it does not, since the divisor
        depends on how many are left, and not on which.
        """
        lanes = len(round.trials)
        ranked = invited.take(np.lexsort((-invited.weights, _lanes(invited))))
        rank = np.arange(len(ranked)) - np.searchsorted(_lanes(ranked), _lanes(ranked))
        heaviest = ranked.take(rank < left.totals(None, lanes)[ranked.lanes, 0])
        return share(left.totals(left.weights, lanes), heaviest.totals(heaviest.weights, lanes))


def _lanes(turns: Turns) -> Ints:
    assert turns.lanes is not None
    return turns.lanes


def share(part: Floats, whole: Floats) -> Floats:
    """Return part/whole, which is 0 in a lane that has nothing."""
    return part / np.where(whole > 0, whole, 1)


def client_draws(round: Round, purpose: str) -> Floats:
    """Return a uniform draw for each lane and client, from the seed, the trial and the round."""
    draws = np.empty((len(round.trials), len(round.weights)))
    key = streams.stream_key(round.stream, purpose)
    kernels.streams.fill_fractions(
        key, round.trials, round.index, draws, kernels.tiles.workspace(1)
    )
    return draws


def count_picks(round: Round, purpose: str, weights: Floats, picks: int) -> Ints:
    """Return how often each client comes up in so many draws, by weights of [M, lanes] or [M, 1]."""
    counts = np.zeros((len(weights), len(round.trials)), np.int64)
    edges = np.ascontiguousarray(np.cumsum(weights, axis=0).T)
    key, work = streams.stream_key(round.stream, purpose), kernels.tiles.workspace(1)
    kernels.streams.count_picks(key, round.trials, round.index, picks, edges, counts, work)
    return counts
