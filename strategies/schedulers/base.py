"""The interface of schedulers."""

from dataclasses import dataclass
from typing import Any

from clients.protocol.replies import Update
from clients.protocol.rounds import Round
from clients.protocol.turns import Turns
from clients.support.parts import Part
from strategies.samplers.base import ClientSampler


@dataclass(frozen=True)
class Availability:
    """Which clients can be had, whatever the algorithm."""

    sampler: ClientSampler
    dropout: float = 0.0
    """The chance that an invited client does not answer."""
    present_stand_for_all: bool = False
    """Whether those who answer stand for all, as in Flower, which favours small clients."""


@dataclass(frozen=True)
class Attendance:
    """Who takes part in a round. Each share is [lanes, 1], or one number for all lanes."""

    invited: Turns
    """The turns whose download and samples are paid for."""
    answering: Turns
    """Those of them that do not drop out, with weights that make up for the others."""
    presence: Any = 1.0
    """The share of the way to the answering clients' average that a lane may go without a bias."""
    pace: Any = 1.0
    """The share of its update that the server takes. It is 0 where no client answers."""


class Scheduler(Part):
    """A rule for who works in each round, and what the round waits for."""

    def attendance(self, clients: Availability, round: Round) -> Attendance:
        """Return who takes part in the round."""
        raise NotImplementedError

    def samples(self, attendance: Attendance, reply: Update, lanes: int) -> tuple[Any, Any]:
        """Return the samples that each lane's round is billed for, and those that it waited for."""
        raise NotImplementedError
