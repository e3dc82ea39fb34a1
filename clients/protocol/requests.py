"""What a server can ask of clients. Models are [lanes, dim] arrays, and `replies` has the answers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clients.protocol.schedules import Schedule
from clients.protocol.turns import Turns
from clients.support.arrays import Arrays, Floats, Ints, rows_of


@dataclass(frozen=True)
class TrainingSets:
    """The training sets that trials draw from a population, and which one each lane has."""

    stream: str
    trials: Ints
    """Has each set's trial, or else a row with one for each of its examples."""
    twins: Ints
    """Is 1 for a set in which one example is replaced by a fresh one."""
    of_lane: Ints


@dataclass(frozen=True)
class Samples:
    """Where the lanes' samples come from. A client's are numbered from `first` on."""

    stream: str
    trials: Ints
    first: int
    training_sets: TrainingSets | None = None
    work: Ints | None = None
    """Has every client's samples in a round, where they differ and epochs must know."""

    def at(self, lanes: Any) -> "Samples":
        sets = self.training_sets
        sets = sets and replace(sets, of_lane=sets.of_lane[lanes])
        return Samples(self.stream, self.trials[lanes], self.first, sets, self.work)


@dataclass(frozen=True)
class Recipe:
    """The keys from which a node assembles its own copy of an algorithm."""

    kind: str
    options: dict[str, Any]
    H: int
    by_lane: Arrays
    """Has the keys that differ by lane, under their dotted names, as [lanes, 1]."""


@dataclass(frozen=True)
class Describe:
    """Asks for a `Description`."""


@dataclass(frozen=True)
class SurveySites:
    """Asks for `Surveys`. It comes first, since sites must agree on their features."""


@dataclass(frozen=True)
class Train:
    """Asks clients to take their turns at the model x, for an `Update`."""

    algorithm: Any
    """Is None on the way to a node, which has the `recipe`."""
    recipe: Recipe
    x: Floats
    shared: Arrays
    """Has whatever else the server sends to every client."""
    state: Arrays
    """Has the clients' own state, with a row for each listed turn."""
    buffers: Floats | None
    """Has what a model holds besides its parameters."""
    samples: Samples
    turns: Turns
    step: Floats
    schedule: Schedule
    output: str
    round: int
    K: int
    summed: bool
    """Says that the weighted sum of the messages will do."""
    lists_losses: bool = True
    """Asks for a population's losses by update, which needs equal work."""
    client_trials: Ints | None = None
    """Has the trial whose samples each client draws in each lane, as [lanes, M], if it is not the lane's."""

    def for_clients(self, ids: range) -> "Train":
        """Return the request without the turns and the state of other clients."""
        start, end = np.searchsorted(self.turns.clients, (ids.start, ids.stop)).tolist()
        if end - start == len(self.turns):
            return self
        rows = len(self.x) if self.turns.lanes is None else 1
        state = rows_of(self.state, slice(start * rows, end * rows))
        return replace(self, turns=self.turns.take(slice(start, end)), state=state)


@dataclass(frozen=True)
class Evaluate:
    """Asks for an `Evaluation` of x, under the clients' [M] weights."""

    x: Floats
    weights: Floats
    training_sets: TrainingSets | None = None
    buffers: Floats | None = None
    roles: Sequence[str] = ()
    """Names the held-out rows to tally."""
    roles_by_fold: Sequence[str] = ()
    """The held-out rows to tally fold by fold as well."""
    by_client: bool = False
    counts: bool = False
    """Asks for counts by class, and for the worst client's error."""
    outputs: bool = False
    """Asks for each held-out row's outputs and target."""


Request = Describe | SurveySites | Train | Evaluate
