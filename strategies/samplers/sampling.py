"""Client samplers: who takes part in a round, and with what weight."""

from dataclasses import dataclass, replace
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
    """Chooses each round's clients.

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

    is_unbiased: ClassVar[bool] = False
    """Whether its weights are right on average as they stand, and are never to be rescaled."""

    def choose(self, round: Round) -> Floats:
        """Return each client's weight in this round's average as [M, lanes], with 0 for the absent."""
        raise DataError(f"{self.name} needs a method choose(self, round)")

    def turns(self, round: Round, counts: Ints) -> Turns:
        """Return the round's turns, given the number of samples that each client draws."""
        weights = checked(
            self.choose(round), (len(counts), len(round.trials)), f"{self.name}.choose"
        )
        return Turns.from_weights(weights, counts)

    def presence(self, invited: Turns, left: Turns, round: Round) -> Any:
        """Return the weight of the turns `left` after dropouts, over the most that as many could have.

        Their average leans to small clients. Counted by this share it does not, since the divisor
        depends on how many are left, and not on which.
        """
        lanes = len(round.trials)
        ranked = invited.take(np.lexsort((-invited.weights, _lanes(invited))))
        rank = np.arange(len(ranked)) - np.searchsorted(_lanes(ranked), _lanes(ranked))
        heaviest = ranked.take(rank < left.totals(None, lanes)[ranked.lanes, 0])
        return _share(left.totals(left.weights, lanes), heaviest.totals(heaviest.weights, lanes))


class Uniform(ClientSampler):
    """Draws the participants evenly, and scales their weights to a sum of 1, as Flower does.

    Small clients then count for too much.
    """

    def turns(self, round: Round, counts: Ints) -> Turns:
        count, lanes = round.participants, len(round.trials)
        if count >= len(counts):
            return Turns(np.arange(len(counts)), counts, round.weights)
        chosen = np.argpartition(client_draws(round, "participants"), count - 1, axis=1)[:, :count]
        clients, lane = np.divmod(
            np.sort((chosen * lanes + np.arange(lanes)[:, None]).ravel()), lanes
        )
        weights = round.weights[clients]
        return Turns(clients, counts[clients], weights / np.bincount(lane, weights)[lane], lane)


class Proportional(ClientSampler):
    """Draws distinct clients with chances in proportion to their weights, as far as 1 allows.

    Each counts for its weight over its chance, which is unbiased and sums to 1 in every round. This
    is Madow's systematic sampling, in a random order.
    """

    def turns(self, round: Round, counts: Ints) -> Turns:
        if round.participants >= len(counts) or not np.ptp(round.weights):
            return Uniform().turns(round, counts)
        chance = chances(round.weights, round.participants)
        order = np.argsort(client_draws(round, "participants"), axis=1)
        # The chances lie end to end, and a comb with teeth 1 apart falls on them at random.
        teeth = np.floor(np.cumsum(chance[order], axis=1) + round.random(purpose="participants"))
        joins = np.zeros(order.shape, bool)
        np.put_along_axis(joins, order, np.diff(teeth, axis=1, prepend=0) > 0, axis=1)
        return Turns.from_weights(joins.T * (round.weights / chance)[:, None], counts)


class BySize(ClientSampler):
    """Draws with replacement, by the clients' weights. One that comes up twice works once, and counts twice."""

    is_unbiased = True

    def choose(self, round: Round) -> Floats:
        return (
            count_picks(round, "participants", round.weights[:, None], round.participants)
            / round.participants
        )

    def presence(self, invited: Turns, left: Turns, round: Round) -> Any:
        return left.totals(left.weights, len(round.trials))


class Poisson(ClientSampler):
    """Lets each client join with the chance q, at its weight over q."""

    is_unbiased = True

    def turns(self, round: Round, counts: Ints) -> Turns:
        if round.participation == 1:
            return Turns(np.arange(len(counts)), counts, round.weights)
        joins = round.participation > client_draws(round, "participants").T
        return Turns.from_weights(joins * (round.weights[:, None] / round.participation), counts)

    def presence(self, invited: Turns, left: Turns, round: Round) -> Any:
        lanes, heaviest = len(round.trials), np.cumsum([0, *np.sort(round.weights)[::-1]])
        most = heaviest[left.totals(None, lanes).astype(int)]
        return _share(left.totals(round.weights[left.clients], lanes), most)


SAMPLERS = {
    "proportional": Proportional(),
    "uniform": Uniform(),
    "by_size": BySize(),
    "poisson": Poisson(),
}


def chances(weights: Floats, count: int) -> Floats:
    """Return min(1, c·weight) for each client, with the c at which they sum to `count`."""
    falling = np.sort(weights)[::-1]
    # Each is the c that would hold if so many of the heaviest were certain to come.
    factors = (count - np.arange(count)) / np.cumsum(falling[::-1])[::-1][:count]
    return np.minimum(factors.max() * weights, 1)


@dataclass(frozen=True)
class Attendance:
    """Who takes part in a round."""

    invited: Turns
    """The turns whose download and samples are paid for."""
    answering: Turns
    """Those of them that do not drop out, with weights that make up for the others."""
    presence: Any = 1.0
    """The share of the way to the answering clients' average that each lane may go without a bias."""
    pace: Any = 1.0
    """The share of its update that the server takes. It is `presence` where weights were rescaled."""


def attendance(
    sampler: ClientSampler, round: Round, counts: Ints, dropout: float, leans: bool
) -> Attendance:
    """Return a round's attendance. With `leans`, those who answer stand for all, as in Flower."""
    lanes, invited = len(round.trials), sampler.turns(round, counts)
    if not dropout and (invited.lanes is None or not sampler.is_unbiased):
        return Attendance(invited, invited)
    listed = left = invited.listed(lanes)
    if dropout:
        left = listed.take(client_draws(round, "dropout")[listed.lanes, listed.clients] >= dropout)
    presence = 1.0 if leans or not np.ptp(round.weights) else sampler.presence(listed, left, round)
    if sampler.is_unbiased:
        answering = replace(left, weights=left.weights / (1 - dropout)) if dropout else invited
        return Attendance(invited, answering, presence)
    before, after = (each.totals(each.weights, lanes)[left.lanes, 0] for each in (listed, left))
    answering = replace(left, weights=left.weights * before / after)
    return Attendance(invited, answering, presence, pace=presence)


def _lanes(turns: Turns) -> Ints:
    assert turns.lanes is not None
    return turns.lanes


def _share(part: Floats, whole: Floats) -> Floats:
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
