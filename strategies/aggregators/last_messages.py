"""The server's half of EF21."""

from dataclasses import replace

import numpy as np

from clients.protocol.rounds import Round
from clients.support.arrays import Arrays, Floats, split_like
from strategies.aggregators.base import Wrapper
from strategies.aggregators.inbox import Inbox


class LastMessages(Wrapper):
    """The aggregate of every client's last message, whether or not it took part in this round."""

    def init_kept(self, x: Floats) -> Arrays:
        return self.inner.init_kept(x) | {"last message": np.zeros_like(x)}

    def sums_suffice(self, everyone: bool) -> bool:
        return everyone and self.inner.sums_suffice(everyone)

    def combine_inbox(self, inbox: Inbox, state: Arrays, round: Round) -> tuple[Floats, Arrays]:
        if inbox.turns.lanes is not None:
            inbox.kept.store(inbox.turns, {}, {"last message": inbox.vectors}, round.weights)
            everyone = round.everyone
            last = inbox.kept.of(everyone)["last message"]
            inbox = replace(inbox, turns=everyone, messages=split_like(last, inbox.messages))
        return self.inner.combine_inbox(inbox, state, round)
