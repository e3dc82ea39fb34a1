"""What a metric measures, whatever the rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

from clients.protocol.replies import Tally
from clients.support.arrays import Floats


@dataclass(frozen=True)
class Measure:
    """One way to judge a model.

    Attributes:
        name: Its name in the results, without the rows.
        compute: The function that returns each lane's value, from a tally of held-out rows and the
            number of classes. It is None for what clients report of the training objective.
        needs: The part of the tally that it reads: sums over the rows, counts by class, or each row's outputs.
        is_share: Whether it lies between 0 and 1.
        can_be_negative: Whether it has no natural zero.
        undefined_when: The case in which it is NaN for a model that has not diverged.
    """

    name: str
    compute: Callable[[Tally, int], Floats] | None = None
    needs: Literal["sums", "counts", "outputs"] = "sums"
    needs_classes: bool = False
    higher_is_better: bool = False
    is_share: bool = False
    can_be_negative: bool = False
    undefined_when: str = ""

    @property
    def worst(self) -> float:
        """Its value for a model that has diverged."""
        return math.inf if not self.higher_is_better else 0.0 if self.is_share else -math.inf


share = partial(Measure, needs_classes=True, higher_is_better=True, is_share=True)
"""A `Measure` of a classifier that lies from 0 to 1."""
