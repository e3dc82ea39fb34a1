"""Screening out messages that are not finite."""

from dataclasses import replace
from typing import Any

import numpy as np

from clients.protocol.rounds import Round
from strategies.aggregators.base import Aggregator
from strategies.aggregators.inbox import Inbox


class Screening(Aggregator):
    """The base of rules that no single client may break. They take a message with NaN or ∞ for zero."""

    def admit_inbox(self, inbox: Inbox, round: Round) -> Inbox:
        if (finite := np.isfinite(inbox.vectors)).all():
            return inbox
        broken: Any = ~finite.all(axis=1)
        lanes = len(round.trials)
        return replace(
            inbox,
            messages={name: np.where(broken[:, None], 0, v) for name, v in inbox.messages.items()},
            discarded=inbox.turns.listed(lanes).totals(broken, lanes),
        )
