"""What a server can ask of clients.

Models are [lanes, dim] arrays: a lane is one trial at one step size. Apart from descriptions,
replies are weighted sums over clients, so the replies of several cohorts simply add up. What is
named `each_...` has a first axis of clients.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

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
    """Reply: each client's `rows` and `curvature`, and the default `start`.

    Where they apply, also `each_test_rows`, `each_labels`, and a model's `buffers` and `itemsize`.
    """


@dataclass(frozen=True)
class SurveySites:
    """Reply: `each_survey`, of each site's file. It comes first, since sites must agree on features."""


@dataclass(frozen=True)
class MeanGradient:
    """Average the samples' gradients, all taken at x. Reply: `gradient`."""

    x: Floats
    samples: Samples
    buffers: Floats | None = None
    """[lanes, size]: what a model holds besides parameters. The reply has their average too."""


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
    prox: float = 0.0
    """Adds prox·(y − x) to each gradient."""
    corrections: Floats | None = None
    """[M, lanes, dim], added to each gradient. The reply then has `each_endpoint` too."""
    buffers: Floats | None = None

    @property
    def is_plain(self) -> bool:
        """Whether it asks for the endpoint of plain SGD and no more, which has faster kernels."""
        options = self.momentum, self.prox, self.samples.training_sets
        return not any(options) and self.averaging is None and self.corrections is None


@dataclass(frozen=True)
class LocalUpdate:
    """Run a plugin's own update. Reply: its `message`, and `each_memory` if memory was sent."""

    x: Floats
    samples: Samples
    step: Floats
    factors: Floats
    plugin: Any
    memory: Floats | None
    """[M, lanes, dim]"""
    buffers: Floats | None = None


@dataclass(frozen=True)
class Evaluate:
    """Reply: the exact `loss` and `gradient` at x, under the clients' [M] weights.

    With a population, also its exact risk, as `test_loss`. With test rows, their `summed_test_loss`
    and `summed_test_error`, and if `by_client`, the first lane's `each_test_loss` and so on.
    """

    x: Floats
    weights: Floats
    training_sets: TrainingSets | None = None
    buffers: Floats | None = None
    by_client: bool = False


Training = MeanGradient | Descend | LocalUpdate
Request = Describe | SurveySites | Training | Evaluate
Reply = dict[str, Floats]


def combine(request: Request, replies: Sequence[Reply]) -> Reply:
    """One reply from those of consecutive cohorts, given in the clients' order."""

    def joined(name: str) -> Any:
        parts = [reply[name] for reply in replies]
        if isinstance(request, SurveySites):
            return [survey for part in parts for survey in part]
        if name.startswith("each_") or name in ("rows", "curvature"):
            return np.concatenate(parts)
        return parts[0] if isinstance(request, Describe) else np.sum(parts, axis=0)

    return {name: joined(name) for name in replies[0]}
