"""What a run knows of time, and of the budget from which its rounds follow."""

import math

from pydantic import BaseModel, ConfigDict

from clients.protocol.replies import Description
from fedbatch.scenario.clock import AnySpeed, Cost, EqualSpeed
from strategies.algorithm import Algorithm
from strategies.federation.costs import TurnSize
from strategies.schedulers.availability import Always, AnyAvailability
from strategies.schedulers.clock import Clock

_ONLY_SAMPLES_COUNT = Cost(sample_seconds=1)
"""The cost that puts turns in order where a scenario gives none. No time is then reported."""


class Timing(BaseModel):
    model_config = ConfigDict(frozen=True)

    cost: Cost | None = None
    speed: AnySpeed = EqualSpeed()
    availability: AnyAvailability = Always()
    seconds: float | None = None
    T: int | None = None
    """The samples of the mean client, where its rounds follow from them."""
    is_watched: bool = False
    """Whether time decides who takes part, or when the run ends."""
    instances_differ: bool = False
    """Whether a client's turn may take longer in one instance than in another."""
    passes: float = 1.0
    """The gradients that a turn takes on each sample."""
    turn: TurnSize = TurnSize()

    # The rest follows from the strategy's keys, as `budgets.fitted` works out.
    span: float | None = None
    """The rounds that fit into `seconds`, with any fraction, if all take equally long."""
    hears_all: bool = True
    """Whether each invited client's message counts in its own round, unless it drops out."""
    equal_work: bool = True

    @property
    def is_open_ended(self) -> bool:
        """Whether only a run can show how many rounds fit. K is then an estimate, and counts slices of the time."""
        return bool(self.seconds) and self.span is None

    @property
    def may_favour_clients(self) -> bool:
        """Whether time may make some clients count for more than their weight."""
        return self.is_watched or type(self.speed) is not EqualSpeed

    def clock(self, algorithm: Algorithm, described: Description, stream: str) -> Clock | None:
        """Return the clock of a problem's clients, if time is modelled."""
        if not (self.cost or self.is_watched):
            return None
        cost = self.cost or _ONLY_SAMPLES_COUNT
        a_gradient = cost.sample_seconds / self.speed.of_clients(len(described.rows), stream)
        fine_tuning = algorithm.personal.final_samples * a_gradient.max()
        return Clock(
            cost.round_seconds,
            1 / (cost.bytes_per_second or math.inf),
            a_gradient,
            self.is_watched,
            self.passes,
            sum(self.turn.bytes(algorithm, described.itemsize)),
            self.seconds - fine_tuning if self.seconds and self.is_open_ended else math.inf,
        )
