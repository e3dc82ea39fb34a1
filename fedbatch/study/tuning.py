"""The search for a step: the same two grids for every strategy, on every runtime."""

import math
from typing import Any

import numpy as np

from clients.arrays import Floats
from clients.replies import Description

COARSE_OCTAVES = range(-18, 10)
"""Powers of two, counted from the one nearest 1/curvature."""
FINE_PER_OCTAVE = 8
STEPS_TRIED = len(COARSE_OCTAVES) + 2 * (FINE_PER_OCTAVE - 1)


class StepSearch:
    def __init__(self, description: Description, statistic: float | str) -> None:
        curvature = float(np.mean(description.curvature))
        self.unit = 2.0 ** -round(math.log2(curvature)) if 1e-200 < curvature < 1e200 else 1.0
        self.statistic = statistic
        self.scores: dict[float, float] = {}

    def next_steps(self) -> tuple[float, ...]:
        """First a wide grid, then a fine one between the neighbours of its best."""
        if not self.scores:
            return tuple(self.unit * 2.0**octave for octave in COARSE_OCTAVES)
        offsets = range(1 - FINE_PER_OCTAVE, FINE_PER_OCTAVE)
        return tuple(self.best * 2 ** (offset / FINE_PER_OCTAVE) for offset in offsets if offset)

    def record(self, steps: tuple[float, ...], final: dict[str, Floats], metric: str) -> None:
        """`final` holds each metric as [steps, trials]."""
        values, losses = final[metric], np.median(final["loss"], axis=1)
        if not self.scores:
            self.idle_loss = losses[0]  # the smallest step hardly leaves the start
        if "gradient" in metric:
            # A huge step can fling the model onto a plateau, where gradients vanish too.
            values = np.where((losses > self.idle_loss)[:, None], np.inf, values)
        with np.errstate(over="ignore"):
            if self.statistic == "mean":
                scores = values.mean(axis=1)
            else:
                level = 0.5 if self.statistic == "median" else float(self.statistic)
                scores = np.quantile(values, level, axis=1, method="inverted_cdf")
        self.scores |= zip(steps, scores.tolist(), strict=True)

    @property
    def best(self) -> float:
        lowest = min(self.scores.values())
        if lowest == math.inf:
            return min(self.scores)
        # Scores that differ by rounding alone tie, or else each runtime would pick its own winner.
        limit = lowest + max(1e-13 * abs(lowest), 1e-26)
        tied = sorted(step for step, score in self.scores.items() if score <= limit)
        return tied[len(tied) // 2]

    def summary(self) -> dict[str, Any]:
        steps = sorted(self.scores)
        inner = self.unit * 2.0 ** COARSE_OCTAVES[0], self.unit * 2.0 ** COARSE_OCTAVES[-1]
        return {
            "steps": steps,
            "scores": [self.scores[step] for step in steps],
            "on_edge": not inner[0] < self.best < inner[1],
        }
