"""What a server can ask of clients.

Models are [lanes, dim] arrays: a lane is one trial at one step size. Apart from descriptions,
replies are weighted sums over clients, so the replies of several cohorts simply add up.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from clients.arrays import Floats, Ints


@dataclass(frozen=True)
class TrainingSets:
    """Where each trial draws its own training set from a population: which one each lane has."""

    stream: str
    trials: Ints
    """[lanes]"""
    twins: Ints
    """[lanes]: 1 where one example of the trial's set is replaced by a fresh one."""


@dataclass(frozen=True)
class Samples:
    """The samples that each (client, lane) draws, and its weight in the reply."""

    stream: str
    trials: Ints
    """[lanes]"""
    first: int
    """The index of the first sample."""
    counts: Ints
    """[M, lanes], or [M, 1] where lanes agree."""
    weights: Floats
    """[M, lanes], or [M, 1] where lanes agree."""
    training_sets: TrainingSets | None = None
    """With these, the reply also has the samples' `losses` before each update, as [lanes, updates]."""


@dataclass(frozen=True)
class Describe:
    """Reply: each client's `rows` and `curvature`, and the default `start`."""


@dataclass(frozen=True)
class MeanGradient:
    """Average the samples' gradients, all taken at x. Reply: `gradient`."""

    x: Floats
    samples: Samples


@dataclass(frozen=True)
class Descend:
    """From x, step by `step[lane] * factors[t]` on sample t. Reply: the `endpoint`."""

    x: Floats
    samples: Samples
    step: Floats
    factors: Floats
    momentum: float = 0.0
    averaging: Floats | None = None
    """With these, the reply also has `iterates`: Σ averaging[t]·(the iterate before step t)."""

    @property
    def is_plain(self) -> bool:
        """Whether it asks for the endpoint of plain SGD and no more, which has faster kernels."""
        return not self.momentum and self.averaging is None and not self.samples.training_sets


@dataclass(frozen=True)
class Evaluate:
    """Reply: the exact `loss` and `gradient` at x, under the clients' [M] weights.

    With a population, also its exact risk, as `test_loss`.
    """

    x: Floats
    weights: Floats
    training_sets: TrainingSets | None = None


Request = Describe | MeanGradient | Descend | Evaluate
Reply = dict[str, Floats]


def combine(request: Request, replies: Sequence[Reply]) -> Reply:
    """One reply from those of consecutive cohorts, given in the clients' order."""
    if isinstance(request, Describe):
        joined = {
            name: np.concatenate([r[name] for r in replies]) for name in ("rows", "curvature")
        }
        return replies[0] | joined
    return {name: np.sum([reply[name] for reply in replies], axis=0) for name in replies[0]}
