"""What a part may need to know of a run before it starts."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from clients.support.sections import KeyFault


@dataclass(frozen=True)
class Setting:
    """The facts by which a part settles its keys, or refuses to run."""

    M: int
    H: int
    """The scenario's samples a round. The algorithm may take another number."""
    K: int
    """The algorithm's own number of rounds."""
    step: float | None
    """The step, unless anything is tuned."""
    mu: float
    """The objective's strong convexity, or else its ridge."""
    equal_weights: bool
    equal_work: bool

    participants: int
    participation: float
    messages: int
    """The messages that the server combines in a round without dropouts."""
    has_own_sampling: bool
    """Whether the clients are drawn independently, or by a user's sampler."""
    watches_clock: bool
    """Whether modelled time decides who takes part, or when the run ends."""
    knows_rounds: bool
    """Whether every trial has K rounds."""
    clock_hides_attendance: bool
    """Whether later rounds and their number are the same, whoever took part in earlier ones."""
    everyone: bool
    """Whether every client answers in every round, at its own weight."""
    fixed_attendance: bool
    """Whether each round has `participants` different clients, and none drops out."""
    poisson: bool
    """Whether each client joins on its own, with the chance `participation`."""
    faulty: int
    faults_read_messages: bool
    """Whether faulty clients forge their messages from the honest ones."""

    averages_output: bool
    stops_at_best: bool
    """Whether the validation rows choose the round whose model is returned."""
    cache: Path
    """A folder in which a part may keep what takes long to work out."""

    is_private: bool
    hides_clients: bool
    """Whether it is private for each client, and not for each row."""
    keeps_totals: bool
    """Whether the server keeps a sum of all the clients' state."""
    messages_outlast_round: bool
    clients_keep_state: bool
    clients_stay_at_x: bool
    """Whether the solver is known to take every gradient at the server's model."""
    vectors_sent: int
    """The number of arrays like the model in a message."""
    described: Any
    """The clients' `Description`."""

    def require_equal_weights(self, key: str) -> None:
        if not self.equal_weights:
            raise KeyFault(
                key, "counts every client alike, and these differ in size. Set `weights: uniform`."
            )
