"""Differential privacy for each row."""

from dataclasses import dataclass
from itertools import chain
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np

from clients.support.arrays import Floats, Ints
from clients.support.key_types import ANY_CASE
from clients.support.keys import key
from clients.support.parts import Part
from clients.support.sections import KeyFault
from clients.support.setting import Setting
from strategies.privacy import accounting

_RATES_AN_OCTAVE, _MOST_EXACT = 8, 8
"""Beyond so many different clients, their rates and counts are rounded up to a grid, and calibrated once."""


@dataclass(frozen=True)
class Calibration:
    """Each client's noise multiplier, with the largest ε that any of them has."""

    multipliers: tuple[float, ...]
    epsilon: float
    delta: float


class Draws(NamedTuple):
    """What each client draws in a run.

    Attributes:
        rates: The share of its rows that one sample has.
        counts: Its samples in a round.
        means: The mean gradients that a turn takes of them.
        passes: The times that a turn goes through them one by one.
        final: The samples that it draws after the last round.
    """

    rates: Floats
    counts: Ints
    K: int
    means: int
    passes: int
    final: int

    def batches(self, rounded: bool) -> list[accounting.Batches]:
        """Return each client's rates, each with the number of Poisson batches that it draws at that rate."""
        up = _up_to_grid if rounded else np.asarray
        rates = (up(np.minimum(self.rates * each, 1)).tolist() for each in (self.counts, 1))
        singles = np.ceil(up(self.counts)).astype(int) if np.ptp(self.counts) else self.counts
        steps = self.K * self.passes * singles + self.final
        return [
            tuple((q, n) for q, n in ((joined, self.K * self.means), (single, count)) if n)
            for joined, single, count in zip(*rates, steps.tolist(), strict=True)
        ]


def _up_to_grid(values: Any) -> Floats:
    return 2 ** (np.ceil(_RATES_AN_OCTAVE * np.log2(values)) / _RATES_AN_OCTAVE)


class RowPrivacy(Part):
    """Each gradient is (Σ clip(g_row, C) + N(0, zᵢ²C²))/(qnᵢ), on a Poisson batch of client i's rows at the rate q.

    All that follows is post-processing. From Abadi et al., "Deep Learning with Differential Privacy",
    with a guarantee for each client's rows as in Liu et al., "On Privacy and Personalization in
    Cross-Silo Federated Learning".
    """

    level: Annotated[Literal["row"], ANY_CASE] = "row"
    clip: float = key(1.0, gt=0, tune=(1e-3, 1e3))
    epsilon: float | None = key(None, gt=0, le=1000, fixed=accounting.NOT_TUNED)
    noise_multiplier: float | None = key(None, gt=0, le=1e6, fixed=accounting.NOT_TUNED)
    delta: float | None = key(None, ge=1e-12, lt=1, fixed=accounting.NOT_TUNED)

    refused_as = "row privacy"

    def settle(self, setting: Setting) -> dict[str, Any]:
        if (self.epsilon is None) == (self.noise_multiplier is None):
            raise KeyFault("privacy", "needs either epsilon or noise_multiplier")
        if not setting.knows_rounds:
            raise KeyFault(
                "privacy",
                "must count the rounds beforehand, and here the trials fit different numbers into `seconds`. "
                "Give the rounds a deadline, or give K.",
            )
        if setting.stops_at_best:
            raise KeyFault("privacy", accounting.NO_BEST_ROUND)
        if setting.described.has_buffers:
            raise KeyFault(
                "privacy",
                "cannot cover a model's buffers, such as BatchNorm's statistics, which mix rows. "
                "Use GroupNorm or LayerNorm",
            )
        if setting.described.mixes_rows:
            raise KeyFault(
                "privacy",
                "clips each row's own gradient, and this model or its loss mixes rows, as BatchNorm, class "
                "weights and sums do. Use GroupNorm or LayerNorm, and a plain mean over rows",
            )
        return {}

    def calibrated(self, instances: list[Draws], most_rows: float) -> list[Calibration]:
        """Return the noise of each instance, under which every client has at most the ε that was asked for."""
        delta = self.delta or min(1e-5, 1 / (10 * most_rows))
        rounded = len({own for each in instances for own in each.batches(False)}) > _MOST_EXACT
        batches = [each.batches(rounded) for each in instances]
        found = {
            own: accounting.quick_noise_for(self.epsilon, own, delta)
            if self.epsilon
            else (noise := self.noise_multiplier or 0.0, accounting.epsilon_of(noise, own, delta))
            for own in dict.fromkeys(chain(*batches))
        }
        largest = max(epsilon for _, epsilon in found.values())
        return [
            Calibration(tuple(found[own][0] for own in each), largest, delta) for each in batches
        ]
