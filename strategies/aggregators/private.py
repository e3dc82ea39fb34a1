"""Client-level differential privacy."""

from typing import Any

from clients.protocol.rounds import Round
from clients.support import streams
from clients.support.arrays import Arrays, Floats
from clients.support.parts import key
from clients.uploads.clip import clipped
from strategies.aggregators.inbox import Inbox
from strategies.aggregators.screening import Screening

_NOT_TUNED = "tuning would switch the noise off"


class Private(Screening):
    """Returns (Σ clip(uᵢ, C) + N(0, z²C²))/(qM), where each client joins with the chance q.

    It clips again, since a faulty client need not have. An empty round gets its noise too. From
    McMahan et al., "Learning Differentially Private Recurrent Language Models".
    """

    epsilon: float | None = key(None, gt=0, le=1000, fixed=_NOT_TUNED)
    noise_multiplier: float | None = key(None, gt=0, le=1e6, fixed=_NOT_TUNED)
    delta: float | None = key(None, ge=1e-12, lt=1, fixed=_NOT_TUNED)
    _clip: Any = None

    def step_scale(self, scale: float, on_gradients: bool) -> float:
        # The noise follows the bound, however small the gradients are.
        return (
            min(scale, 1 / (self._clip * (self.noise_multiplier or 1))) if on_gradients else scale
        )

    def combine(self, messages: Floats, weights: Floats, state: Arrays, round: Round) -> Floats:
        return clipped(messages, self._clip).sum(axis=0)

    def aggregate(self, inbox: Inbox, state: Arrays, round: Round) -> tuple[Floats, Arrays]:
        total, changes = super().aggregate(inbox, state, round)
        stream = streams.stream_key(round.stream, "privacy")
        noise = streams.normals(stream, round.trials, 0, round.index, total.shape[1])
        total = total + self.noise_multiplier * self._clip * noise
        return total / (round.participation * len(round.weights)), changes

    def pace(self, scheduled: Any) -> Any:
        return 1.0  # a shorter step would tell who was absent
