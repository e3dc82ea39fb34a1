"""What a server can ask of clients. Models are [lanes, dim] arrays, and `replies` has the answers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from clients.protocol.schedules import StepSizes
from clients.protocol.turns import Turns
from clients.support.arrays import Arrays, Floats, Ints, rows_of


@dataclass(frozen=True)
class TrainingSets:
    """The training sets that trials draw from a population, and which one each lane has."""

    stream: str
    trials: Ints
    """Each set's trial, or else a row with one for each of its examples."""
    twins: Ints
    """1 for a set in which one example is replaced by a fresh one."""
    of_lane: Ints


@dataclass(frozen=True)
class RowNoise:
    """How gradients keep each row private, and how many of them a turn may take."""

    clip: Floats
    """Each lane's bound on a row's gradient."""
    multipliers: Floats
    """Each client's noise, in units of that bound."""
    means: int
    passes: int


@dataclass(frozen=True)
class Samples:
    """Where the lanes' samples come from. A client's are numbered from `first` on."""

    stream: str
    trials: Ints
    first: int
    training_sets: TrainingSets | None = None
    work: Ints | None = None
    """Every client's samples in a round, where they differ and epochs must know."""
    client_trials: Ints | None = None
    """The trial whose samples each client draws in each lane, as [lanes, M], if it is not the lane's."""
    privacy: RowNoise | None = None

    def at(self, lanes: Any) -> "Samples":
        sets = self.training_sets
        sets = sets and replace(sets, of_lane=sets.of_lane[lanes])
        privacy = self.privacy and replace(self.privacy, clip=self.privacy.clip[lanes])
        return Samples(self.stream, self.trials[lanes], self.first, sets, self.work, None, privacy)


@dataclass(frozen=True)
class Recipe:
    """What a node needs to assemble its own copy of an algorithm."""

    kind: str
    options: dict[str, Any]
    """The strategy's other keys, as its scenario gave them."""
    values: dict[str, Any]
    """What planning and tuning have set since. A key that differs by lane is [lanes, 1]."""


@dataclass(frozen=True)
class Describe:
    """A request for a `Description`."""


@dataclass(frozen=True)
class SurveySites:
    """A request for `Surveys`. It comes first, since sites must agree on their features."""


@dataclass(frozen=True)
class SumColumns:
    """A request for `ColumnSums`: of these columns' values and these labels, or of the scatter about `means`."""

    names: list[str]
    width: int
    """The number of columns, where they have no names."""
    labels: list[Any]
    means: Floats | None = None


@dataclass(frozen=True)
class Wanted:
    """What an `Update` is to hold."""

    summed: bool
    """Whether the weighted sum of the messages will do."""
    output: str = "last"
    """The scenario's `output`. Any but the last iterate needs the sum of the iterates."""
    losses: bool = True
    """Whether to list a population's losses by update, which needs equal work."""


@dataclass(frozen=True)
class Train:
    """A request that clients take their turns at the model x, for an `Update`."""

    algorithm: Any
    """None on the way to a node, which assembles it from the `recipe`."""
    recipe: Recipe
    x: Floats
    buffers: Floats | None
    """What a model holds besides its parameters, such as BatchNorm's statistics."""
    shared: Arrays
    """Whatever else the server sends to every client."""
    state: Arrays
    """The clients' own state, with a row for each listed turn."""
    turns: Turns
    samples: Samples
    steps: StepSizes
    wanted: Wanted
    repeats: Ints | None = None
    """Where each lane is one turn, and a client has several: how many of them come just before it."""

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
    """A request for an `Evaluation` of x, under the clients' [M] weights."""

    x: Floats
    weights: Floats
    training_sets: TrainingSets | None = None
    buffers: Floats | None = None
    roles: Sequence[str] = ()
    """The held-out rows to tally."""
    roles_by_fold: Sequence[str] = ()
    """The held-out rows to tally fold by fold as well."""
    by_client: bool = False
    """Whether to tally each client's test rows apart too."""
    by_client_and_fold: bool = False
    counts: bool = False
    """Whether to count by class, and to give the worst client's error."""
    outputs: bool = False
    """Whether to give each held-out row's outputs and target."""
    own: Train | None = None
    """A turn for each client in each lane, if each is to be scored with its own model."""
    sends_models: bool = False
    """Whether to give those models, for the first lane."""
    histograms: bool = False
    """Whether to count the held-out rows by label and score, in place of giving their outputs."""
    histograms_by_fold: bool = False
    edges: dict[str, Floats] = field(default_factory=dict)
    """Each role's bins as [lanes, columns, edges], where the first ones were too coarse."""
    untold: Sequence[int] = ()
    """The clients whose own test scores stay at their sites."""
    fold_moves: dict[str, tuple[Ints, int]] = field(default_factory=dict)
    """How far each client's held-out rows move along the folds, and into how many, so that none tells too much."""
    gradient: bool = True
    """Whether the exact gradient is needed. If not, a site with masks keeps it."""


Request = Describe | SurveySites | SumColumns | Train | Evaluate


def with_turns(request: Request, change: Callable[[Train], Train]) -> Request:
    """Return the request with a change to the turns that it holds, if it holds any."""
    if isinstance(request, Evaluate) and request.own:
        return replace(request, own=change(request.own))
    return change(request) if isinstance(request, Train) else request
