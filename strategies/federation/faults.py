"""Faulty clients. m and s are each coordinate's mean and deviation of the honest messages."""

from dataclasses import replace
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from clients.cohorts.training import chunks
from clients.protocol.rounds import Round
from clients.protocol.turns import Turns
from clients.support import streams
from clients.support.arrays import Floats, rows_of, split_like
from clients.support.key_types import NonNegative
from clients.support.keys import REQUIRED, internal
from clients.support.sections import Section
from strategies.aggregators.base import Wrapper
from strategies.aggregators.inbox import Inbox


class Fault(Section):
    """The last `count` clients send something else than their messages."""

    kind: str
    count: Annotated[int, Field(ge=0)] = 1

    is_random: ClassVar[bool] = False
    reads_honest_messages: ClassVar[bool] = False

    def forged(
        self, own: Floats, faulty: Turns, honest: tuple[Floats, Turns], round: Round
    ) -> Floats:
        """Return what the `faulty` turns send in place of their `own` messages."""
        raise NotImplementedError

    def forge(self, messages: Floats, turns: Turns, round: Round) -> Floats:
        """Return the listed turns' messages as they arrive."""
        first = int(np.searchsorted(turns.clients, len(round.weights) - self.count))
        honest = messages[:first], turns.take(slice(first))
        forged = self.forged(messages[first:], turns.take(slice(first, None)), honest, round)
        return np.concatenate([messages[:first], forged])


class SignFlip(Fault):
    """The negative of their message."""

    kind: Literal["sign_flip"]

    def forged(
        self, own: Floats, faulty: Turns, honest: tuple[Floats, Turns], round: Round
    ) -> Floats:
        return -own


class NotANumber(Fault):
    """Nothing but NaN."""

    kind: Literal["nan"]

    def forged(
        self, own: Floats, faulty: Turns, honest: tuple[Floats, Turns], round: Round
    ) -> Floats:
        return np.full_like(own, np.nan)


class GaussianFault(Fault):
    """N(0, scale²)."""

    kind: Literal["gaussian"]
    scale: NonNegative = 1.0

    is_random = True

    def forged(
        self, own: Floats, faulty: Turns, honest: tuple[Floats, Turns], round: Round
    ) -> Floats:
        key, trials = streams.stream_key(round.stream, "faults"), round.trials[faulty.lanes]
        return self.scale * streams.normals(key, trials, faulty.clients, round.index, own.shape[1])


class Ipm(Fault):
    """−epsilon·m, from Xie, Koyejo and Gupta, "Fall of Empires"."""

    kind: Literal["ipm"]
    epsilon: NonNegative = 2.0

    reads_honest_messages = True

    def forged(
        self, own: Floats, faulty: Turns, honest: tuple[Floats, Turns], round: Round
    ) -> Floats:
        return -self.epsilon * _moments(*honest, len(round.trials))[0][faulty.lanes]


class Alie(Fault):
    """m + z·s, from Baruch, Baruch and Goldberg, "A Little Is Enough"."""

    kind: Literal["alie"]
    z: float = 1.5

    reads_honest_messages = True

    def forged(
        self, own: Floats, faulty: Turns, honest: tuple[Floats, Turns], round: Round
    ) -> Floats:
        mean, deviation = _moments(*honest, len(round.trials))
        return (mean + self.z * deviation)[faulty.lanes]


class Forged(Wrapper):
    """An aggregator that gets the faulty clients' messages in place of the true ones."""

    fault: Fault = internal(REQUIRED)

    def sums_suffice(self, everyone: bool) -> bool:
        return False

    def admit_inbox(self, inbox: Inbox, round: Round) -> Inbox:
        forged = self.fault.forge(inbox.vectors, inbox.turns.listed(len(round.trials)), round)
        inbox = self.inner.admit_inbox(
            replace(inbox, messages=split_like(forged, inbox.messages)), round
        )
        if inbox.request.algorithm.overrides("remember"):  # both ends keep what was really sent
            for rows, algorithm, state, client in chunks(None, inbox.request):
                remembered = algorithm.remember(rows_of(inbox.messages, rows), state, client)
                for name, values in remembered.items():
                    inbox.client_changes[name][rows] = values
        return inbox


def _moments(messages: Floats, turns: Turns, lanes: int) -> tuple[Floats, Floats]:
    """Return each lane's mean and deviation. They are 0 where it has too few messages."""
    each = Turns(turns.clients, turns.counts, np.ones(len(turns)), turns.lanes)
    counts, (mean, scatter) = each.totals(None, lanes), np.zeros((2, lanes, messages.shape[1]))
    each.add_weighted(mean, messages)
    mean /= np.maximum(counts, 1)
    each.add_weighted(scatter, (messages - mean[turns.lanes]) ** 2)
    return mean, np.sqrt(scatter / np.maximum(counts - 1, 1))
