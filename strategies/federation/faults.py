"""What faulty clients send. m and s are each coordinate's mean and deviation of the honest messages."""

from dataclasses import dataclass

import numpy as np

from clients.protocol.rounds import Round
from clients.protocol.turns import Turns
from clients.support import streams
from clients.support.arrays import Floats


@dataclass(frozen=True)
class Fault:
    """The last `count` clients send, by `kind`:

    sign_flip  the negative of their message
    gaussian   N(0, scale²)
    ipm        −scale·m, from Xie, Koyejo and Gupta, "Fall of Empires"
    alie       m + scale·s, from Baruch, Baruch and Goldberg, "A Little Is Enough"
    nan        nothing but NaN
    """

    kind: str
    count: int
    scale: float = 1.0

    @property
    def reads_honest_messages(self) -> bool:
        return self.kind in ("ipm", "alie")

    def forge(self, messages: Floats, turns: Turns, round: Round) -> Floats:
        """Return the listed turns' messages as they arrive."""
        first = int(np.searchsorted(turns.clients, len(round.weights) - self.count))
        honest, faulty = turns.take(slice(first)), turns.take(slice(first, None))
        if self.kind == "sign_flip":
            forged = -messages[first:]
        elif self.kind == "gaussian":
            key, trials = streams.stream_key(round.stream, "faults"), round.trials[faulty.lanes]
            forged = self.scale * streams.normals(
                key, trials, faulty.clients, round.index, messages.shape[1]
            )
        elif self.kind == "nan":
            forged = np.full_like(messages[first:], np.nan)
        else:
            mean, deviation = _moments(messages[:first], honest, len(round.trials))
            forged = (mean + self.scale * deviation if self.kind == "alie" else -self.scale * mean)[
                faulty.lanes
            ]
        return np.concatenate([messages[:first], forged])


def _moments(messages: Floats, turns: Turns, lanes: int) -> tuple[Floats, Floats]:
    """Return each lane's mean and deviation. They are 0 where it has too few messages."""
    each = Turns(turns.clients, turns.counts, np.ones(len(turns)), turns.lanes)
    counts, (mean, scatter) = each.totals(None, lanes), np.zeros((2, lanes, messages.shape[1]))
    each.add_weighted(mean, messages)
    mean /= np.maximum(counts, 1)
    each.add_weighted(scatter, (messages - mean[turns.lanes]) ** 2)
    return mean, np.sqrt(scatter / np.maximum(counts - 1, 1))
