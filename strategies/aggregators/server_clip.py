"""Clipping the aggregate."""

import math

from clients.protocol.rounds import Round
from clients.support.arrays import Arrays, Floats
from clients.support.keys import key
from clients.uploads.clip import clipped, clipped_scale
from strategies.aggregators.base import Wrapper
from strategies.aggregators.inbox import Inbox


class ServerClip(Wrapper, added_by="server_clip", deterministic=True):
    """The aggregate, shortened to `server_clip`, before any step multiplies it.

    This tames heavy tails, and unlike clipping each client it leaves the fixed point where it was.
    """

    server_clip: float = key(gt=0, tune=(1e-4, 100), on_request=True, off=math.inf)

    def suited_step(self, scale: float, on_gradients: bool) -> float:
        return clipped_scale(scale, self.server_clip, on_gradients)

    def combine_inbox(self, inbox: Inbox, state: Arrays, round: Round) -> tuple[Floats, Arrays]:
        aggregate, changes = self.inner.combine_inbox(inbox, state, round)
        return clipped(aggregate, self.server_clip), changes
