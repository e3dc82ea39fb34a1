"""What an objective declares about itself, and what it is told in order to build its clients."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from clients.cohorts.cohort import Cohort
from clients.data.drawing import Batches
from clients.data.population_keys import PopulationKeys
from clients.support.arrays import Floats
from clients.support.noise import Noise
from clients.support.plugins import split_reference
from clients.support.sections import Section
from clients.support.streams import problem_stream

if TYPE_CHECKING:
    from clients.data.client_data import ClientData
    from clients.data.preparation import Preparation, Standardizing
    from clients.data.rows import Rows

MAX_DIM = 10_000_000


class NoClients(Exception):
    """There are too few clients to give this node one."""


def hosted(M: int, part: int, parts: int) -> range:
    """Return the clients that node `part` of `parts` holds."""
    return range(-(-M * part // parts), -(-M * (part + 1) // parts))


@dataclass
class Federation:
    """The scenario's clients, or one node's share of them, apart from their objective."""

    M: int
    """The number of clients, or 0 where the objective's own keys settle it."""
    part: int
    parts: int
    heterogeneity: float
    seed: int
    noise: Noise
    batches: Batches | None
    """How a sample's rows are drawn, or None where it is all of a client's rows."""
    population: PopulationKeys | None
    shares_rows: bool
    validation: float
    """The share of its training rows that a client sets aside, where the objective brings them."""
    data: "ClientData | None" = None
    """The rows of the clients `ids`, where the scenario's `data` names any."""
    preparation: "Preparation | None" = None

    @property
    def stream(self) -> str:
        return problem_stream(self.seed)

    @property
    def ids(self) -> range:
        if not (ids := hosted(self.M, self.part, self.parts)):
            raise NoClients
        return ids


class Workload(NamedTuple):
    """One client's work in one lane's round."""

    dim: int
    H: int
    rows: float
    """The number of rows in one sample."""
    draws_at_once: bool
    takes_steps: bool


class Traits(NamedTuple):
    """What an objective says of itself, given its keys.

    Attributes:
        uses_rows: Whether its clients hold rows of data.
        dense_rows: Whether it takes their features as a dense array, and not a sparse one.
        brings_clients: The key that holds the clients, in place of `data` and `heterogeneity`.
        sets_M: Whether that key also settles their number.
        is_expensive: Whether a lane costs so much that there are few, as with a neural network.
        measures_gradient: Whether evaluation gives the gradient too.
        draws_at_random: Whether a gradient can be random even on all rows and without noise.
        most_labels: The most different labels that the rows may have, if not the usual limit.
        standardizing: The way to standardize features that does not change what the model can fit.
        is_quadratic: Whether each client's Hessian is the same everywhere.
        is_convex: Whether the global objective is known to be convex wherever it has a minimum.
        is_linear: Whether it is a linear model, with a coefficient for each feature and class.
        extra: The package's extra that installs what it needs.
        exports: Whether it has an `export`.
    """

    uses_rows: bool = False
    dense_rows: bool = False
    brings_clients: str = ""
    sets_M: bool = False
    is_expensive: bool = False
    measures_gradient: bool = True
    draws_at_random: bool = False
    is_users_model: bool = False
    classifies: bool = False
    most_classes: int | None = None
    most_labels: int | None = None
    has_intercept: bool = False
    standardizing: "Standardizing" = True
    takes_population: bool = False
    has_known_optimum: bool = True
    is_quadratic: bool = False
    is_convex: bool = False
    is_linear: bool = False
    ridge: float = 0.0
    default_metric: str = "loss"
    extra: str = ""
    exports: bool = False


class ObjectiveKeys(Section):
    """An objective's scenario keys. A subclass gives `kind`, a literal, and `build`."""

    kind: str

    @property
    def traits(self) -> Traits:
        return Traits()

    def build(self, federation: Federation) -> Cohort:
        """Return the clients `federation.ids`."""
        raise NotImplementedError

    def nanoseconds(self, work: Workload) -> float:
        """Return a rough cost of that work, by which blocks are sized."""
        gradient = work.dim * (1 + work.dim / 50)
        return gradient * (
            (2 + work.H / 12 if work.takes_steps else 1) if work.draws_at_once else work.H
        )

    @property
    def files(self) -> dict[str, str]:
        """The user's files that these keys name, each with its key."""
        named = ((key, value) for key, value in self.model_dump().items() if split_reference(value))
        return {value.rpartition(":")[0]: key for key, value in named}

    @property
    def idle_keys(self) -> set[str]:
        """The keys that have no effect, given the others."""
        return set()

    def with_own_labels(self, prepared: "Preparation") -> "Preparation":
        """Return the preparation, with the model's own classes if its labels must not be renumbered."""
        return prepared

    def outputs(self, model: "SavedModel", rows: "Rows") -> Floats:
        """Return a saved model's logits or values for new rows, as [rows, outputs]."""
        raise NotImplementedError

    def export(self, model: "SavedModel", file: BinaryIO) -> None:
        """Write a saved model in its library's own format."""
        raise NotImplementedError


class SavedModel(NamedTuple):
    x: Floats
    buffers: Floats | None
    seed: int
    preparation: "Preparation | None"
    M: int = 1
    frozen: Floats | None = None
