"""The kinds of `client_sampling`."""

from typing import Any

import numpy as np

from clients.protocol.rounds import Round
from clients.protocol.turns import Turns
from clients.support.arrays import Floats
from strategies.samplers.base import ClientSampler, client_draws, count_picks, share


class Uniform(ClientSampler):
    """An even draw of the participants, with their weights scaled to a sum of 1, as Flower does.

    Small clients then count for too much.
    """

    present_stand_for_all = draws_fixed_number = True

    def turns(self, round: Round) -> Turns:
        count, lanes = round.participants, len(round.trials)
        if count >= len(round.weights):
            return round.everyone
        chosen = np.argpartition(client_draws(round, "participants"), count - 1, axis=1)[:, :count]
        clients, lane = np.divmod(
            np.sort((chosen * lanes + np.arange(lanes)[:, None]).ravel()), lanes
        )
        weights = round.weights[clients]
        return Turns(
            clients, round.counts[clients], weights / np.bincount(lane, weights)[lane], lane
        )

    def among(self, round: Round, online: Any, online_share: float) -> tuple[Turns, Any]:
        draws = np.where(online, client_draws(round, "participants"), np.inf)
        last = np.partition(draws, round.participants - 1, axis=1)[:, [round.participants - 1]]
        weights = (online & (draws <= last)) * round.weights
        return Turns.from_weights(
            share(weights, weights.sum(axis=1, keepdims=True)).T, round.counts
        ), 1.0


class Proportional(ClientSampler):
    """A draw of distinct clients with chances in proportion to their weights, as far as 1 allows.

    Each counts for its weight over its chance, which is unbiased and sums to 1 in every round. This
    is Madow's systematic sampling, in a random order.
    """

    draws_fixed_number = True

    def turns(self, round: Round) -> Turns:
        if round.participants >= len(round.weights) or not np.ptp(round.weights):
            return Uniform().turns(round)
        chance = chances(round.weights, round.participants)
        return Turns.from_weights((_comb(round, chance) * (round.weights / chance)).T, round.counts)

    def among(self, round: Round, online: Any, online_share: float) -> tuple[Turns, Any]:
        if not np.ptp(round.weights):
            return Uniform().among(round, online, online_share)
        weights = online * round.weights
        chance, total = chances(weights, round.participants), weights.sum(axis=1, keepdims=True)
        counted = _comb(round, chance) * share(share(weights, chance), total)
        heaviest = np.cumsum([0, *np.sort(round.weights)[::-1]])[online.sum(axis=1, keepdims=True)]
        return Turns.from_weights(counted.T, round.counts), np.minimum(share(total, heaviest), 1)

    def least_chance(self, weights: Floats, participation: float, participants: int) -> float:
        return float(chances(weights, participants).min())


class BySize(ClientSampler):
    """A draw with replacement, by weight. A client that comes up twice works once, and counts twice."""

    is_independent = True

    def choose(self, round: Round) -> Floats:
        return (
            count_picks(round, "participants", round.weights[:, None], round.participants)
            / round.participants
        )

    def presence(self, invited: Turns, left: Turns, round: Round) -> Any:
        return left.totals(left.weights, len(round.trials))

    def least_chance(self, weights: Floats, participation: float, participants: int) -> float:
        return float(participants * weights.min())


class Poisson(ClientSampler):
    """A draw in which each client joins with the chance q, at its weight over q."""

    is_independent = True

    def turns(self, round: Round) -> Turns:
        if round.participation == 1:
            return round.everyone
        joins = round.participation > client_draws(round, "participants").T
        return Turns.from_weights(
            joins * (round.weights[:, None] / round.participation), round.counts
        )

    def is_poisson(self, participation: float) -> bool:
        return True

    def invites_all(self, participation: float, participants: int, M: int) -> bool:
        return participation == 1

    def presence(self, invited: Turns, left: Turns, round: Round) -> Any:
        lanes, heaviest = len(round.trials), np.cumsum([0, *np.sort(round.weights)[::-1]])
        most = heaviest[left.totals(None, lanes).astype(int)]
        return share(left.totals(round.weights[left.clients], lanes), most)


SAMPLERS = {
    "proportional": Proportional(),
    "uniform": Uniform(),
    "by_size": BySize(),
    "poisson": Poisson(),
}


def chances(weights: Floats, count: int) -> Floats:
    """Return min(1, c·weight) along the last axis, with the c at which they sum to `count` if they can."""
    lighter = np.cumsum(np.sort(weights), axis=-1)[..., ::-1][..., :count]
    # Each is the c that would hold if so many of the heaviest were certain to come.
    factors = (count - np.arange(count)) / np.maximum(lighter, 1e-300)
    return np.minimum(factors.max(axis=-1, keepdims=True) * weights, 1)


def _comb(round: Round, chance: Floats) -> Any:
    """Return whether each client joins, as [lanes, M], given chances that sum to a whole number."""
    order = np.argsort(client_draws(round, "participants"), axis=1)
    in_order = np.take_along_axis(np.broadcast_to(chance, order.shape), order, axis=1)
    # The chances lie end to end, and a comb with teeth 1 apart falls on them at random.
    teeth = np.floor(np.cumsum(in_order, axis=1) + round.random(purpose="participants"))
    joins = np.zeros(order.shape, bool)
    np.put_along_axis(joins, order, np.diff(teeth, axis=1, prepend=0) > 0, axis=1)
    return joins
