"""What a local solver has a cohort compute. Each result is a weighted sum over a lane's turns."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from clients.protocol.requests import Samples, Train
from clients.protocol.turns import Turns
from clients.support.arrays import Floats


@dataclass(frozen=True)
class GradientCall:
    """A call for the mean gradient of each turn's samples, all taken at x."""

    x: Floats
    samples: Samples
    turns: Turns
    buffers: Floats | None = None


@dataclass(frozen=True)
class DescentCall:
    """A call for how far local SGD goes downhill from x, with the step `step[lane] * factors[t]`."""

    x: Floats
    samples: Samples
    turns: Turns
    step: Floats
    factors: Floats
    buffers: Floats | None = None
    momentum: Floats | None = None
    prox: Floats | None = None
    """The weight of y − x in each gradient. Like `momentum`, it has a number for each lane."""
    correction: Floats | None = None
    """A term that is added to each gradient."""
    averaging: Floats | None = None
    """The weight of the iterate before each step, where their sum is wanted too."""

    @property
    def is_plain(self) -> bool:
        """Whether it asks for plain SGD's message and no more, which has faster kernels."""
        options = self.momentum, self.prox, self.correction, self.averaging, self.samples.privacy
        return not self.samples.training_sets and all(option is None for option in options)


class Sums(NamedTuple):
    """The answer to a call. What was not asked for has no lanes."""

    result: Floats
    iterates: Floats = np.empty((0, 0))
    losses: Floats = np.empty((0, 0))
    """The samples' loss on training sets before each update, as [lanes, updates]."""
    buffers: Floats = np.empty((0, 0))


class Gradients(Protocol):
    """What computes a local solver's calls. `Cohort` is the one implementation."""

    def has_kernel(self, request: Train) -> bool: ...

    def descend(self, call: DescentCall) -> Sums: ...

    def mean_gradient(self, call: GradientCall) -> Sums: ...
