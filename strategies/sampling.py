"""Client samplers: who takes part in a round, and with what weight."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from clients import kernels, streams
from clients.arrays import Floats, Ints, checked
from clients.errors import DataError
from clients.parts import Part
from clients.turns import Turns
from strategies.rounds import Round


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
    """Says that its weights are right on average as they stand, and are never to be rescaled."""

    def choose(self, round: Round) -> Floats:
        """Return each client's weight in this round's average as [M, lanes], with 0 for the absent."""
        raise DataError(f"{self.name} needs a method choose(self, round)")

    def turns(self, round: Round, counts: Ints) -> Turns:
        """Return the round's turns, given the number of samples that each client draws."""
        weights = checked(
            self.choose(round), (len(counts), len(round.trials)), f"{self.name}.choose"
        )
        return Turns.from_weights(weights, counts)


class Uniform(ClientSampler):
    """Draws the participants evenly, and scales their weights to a sum of 1, as Flower does."""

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


class BySize(ClientSampler):
    """Draws with replacement, by the clients' weights. One that comes up twice works once, and counts twice."""

    is_unbiased = True

    def choose(self, round: Round) -> Floats:
        return (
            count_picks(round, "participants", round.weights[:, None], round.participants)
            / round.participants
        )


class Poisson(ClientSampler):
    """Lets each client join with the chance q, at its weight over q."""

    is_unbiased = True

    def turns(self, round: Round, counts: Ints) -> Turns:
        if round.participation == 1:
            return Turns(np.arange(len(counts)), counts, round.weights)
        joins = round.participation > client_draws(round, "participants").T
        return Turns.from_weights(joins * (round.weights[:, None] / round.participation), counts)


SAMPLERS = {"uniform": Uniform(), "by_size": BySize(), "poisson": Poisson()}


def survivors(turns: Turns, round: Round, dropout: float, is_unbiased: bool) -> Turns:
    """Return the turns that do not fail, with weights that make up for those that do."""
    lanes = len(round.trials)
    turns = turns.listed(lanes)
    left = turns.take(client_draws(round, "dropout")[turns.lanes, turns.clients] >= dropout)
    if is_unbiased:
        return replace(left, weights=left.weights / (1 - dropout))
    before, after = (each.totals(each.weights, lanes)[left.lanes, 0] for each in (turns, left))
    return replace(left, weights=left.weights * before / after)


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
