"""Runs and cells. They are plain data, so they can be sent to a server and key a cache."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict

from clients.protocol.replies import Description
from clients.protocol.requests import Recipe, RowNoise, TrainingSets
from clients.protocol.rounds import Round
from clients.protocol.schedules import Schedule
from clients.support.arrays import Arrays, Floats, Ints
from clients.support.errors import DataError
from clients.support.file_access import FileAccess
from clients.support.plugins import references
from fedbatch.experiment.search_space import Search
from fedbatch.experiment.timing import Timing
from fedbatch.metrics.metric import Metric
from fedbatch.scenario.absence import Absence
from fedbatch.scenario.problem import Problem
from fedbatch.scenario.schema import Faulty
from fedbatch.scenario.work import AnyWork, EvenWork
from strategies.algorithm import Algorithm
from strategies.assembly import assemble
from strategies.federation.buffered import BufferedServer
from strategies.federation.server import Server
from strategies.privacy.rows import Calibration
from strategies.samplers.base import ClientSampler
from strategies.samplers.sampling import SAMPLERS
from strategies.schedulers import Roster


@dataclass(frozen=True)
class Stopping:
    """What `output: best` goes by: a metric of the validation rows, at so many rounds."""

    metric: Metric
    points: int


class RunSpec(BaseModel):
    """A strategy on a problem: all that decides a trial, but for its step and random stream."""

    model_config = ConfigDict(frozen=True)

    problem: Problem
    digests: dict[str, str]
    """The digests of the problem's files and the strategy's, by path."""
    access: FileAccess = FileAccess.NONE
    """What the users' code among those files could read."""
    reads: str = ""
    """The digest of what that code read as the run was planned, and of its libraries' versions."""
    weights: str
    x0: float | list[float] | None
    kind: str
    given: dict[str, Any]
    """The strategy's other keys, as the scenario has them."""
    values: dict[str, Any] = {}
    """The keys that planning and tuning have set since."""
    schedule: Schedule
    output: str
    participants: int
    H: int
    K: int
    metrics: tuple[str, ...] = ()
    """The further metrics of held-out rows."""

    participation: float = 1.0
    client_sampling: str = "proportional"
    dropout: float = 0.0
    work: AnyWork = EvenWork()
    fault: Faulty | None = None
    everyone: bool = True
    """Whether every client is invited to every round at its own weight, and none drops out."""
    absent: tuple[Absence, ...] = ()
    timing: Timing = Timing()
    stopping: Stopping | None = None
    row_noise: Calibration | None = None
    masked: bool = False
    """Whether the server gets only masked sums, and the clients' state only sealed."""
    keeps_rows: bool = False
    """Whether the clients keep their held-out rows' outputs to themselves."""

    @property
    def exchanges(self) -> int:
        """The requests to each client: the rounds, an evaluation, and another of a best round."""
        return self.K + 1 + bool(self.stopping)

    @property
    def sampler(self) -> ClientSampler:
        """The scenario's sampler. An algorithm may have its own."""
        return SAMPLERS[self.client_sampling]

    @property
    def faulty(self) -> int:
        return self.fault.count if self.fault else 0

    @property
    def all_count(self) -> bool:
        """Whether every client's message counts in every round, at its own weight."""
        return self.everyone and self.timing.hears_all and not self.absent

    @property
    def has_equal_work(self) -> bool:
        return self.work == EvenWork() and self.timing.equal_work

    @property
    def turns_a_round(self) -> int:
        return self.algorithm().round_scheduler.turns_a_round(self.participants)

    @property
    def is_ideal(self) -> bool:
        """Whether every client does equal work in every round, and is honest."""
        return self.all_count and self.has_equal_work and not self.fault

    @property
    def is_deterministic(self) -> bool:
        """Whether all its trials are the same run."""
        quiet = self.problem.deterministic and not (self.fault and self.fault.is_random)
        return quiet and self.everyone and self.algorithm().has("deterministic")

    @property
    def privacy(self) -> dict[str, Any] | None:
        """The keys of the differential privacy that it gives, if it gives any."""
        if not (noise := self.row_noise):
            return self.algorithm().aggregator.privacy_keys
        largest = {"epsilon": noise.epsilon, "noise_multiplier": max(noise.multipliers)}
        return {"level": "row", "delta": noise.delta} | largest

    @property
    def is_evenly_heard(self) -> bool:
        """Whether every chosen client answers honestly and in time, after equal work."""
        return (
            self.has_equal_work
            and self.timing.hears_all
            and self.timing.availability.online_share == 1
            and not self.sampler.is_independent
            and not (self.fault or self.dropout or self.absent)
        )

    def minibatch_size(self, M: int) -> int | None:
        """Return the samples that a client puts into each update, if this is minibatch SGD."""
        return self.algorithm().minibatch_size(self.H, M) if self.is_evenly_heard else None

    def counts(self, described: Description) -> Ints | None:
        """Return each client's samples in a round, unless they are all H."""
        if self.timing.is_watched:
            algorithm = self.algorithm()
            clock = self.timing.clock(algorithm, described, self.problem.stream)
            if clock and (own := algorithm.round_scheduler.own_counts(clock)) is not None:
                return own if (own != self.H).any() else None
        return self.work.counts(self.H, described.rows, self.problem.stream)

    def start(self, described: Description) -> Floats:
        """Return the first model, which is the objective's own unless `x0` is given."""
        return np.zeros(len(described.start)) + (described.start if self.x0 is None else self.x0)

    @property
    def has_plugins(self) -> bool:
        """Whether the algorithm or one of its parts is a user's."""
        return bool(references([self.kind, self.given]))

    @property
    def options(self) -> dict[str, Any]:
        """The strategy's other keys as a scenario would have them, with the values that it runs with."""
        assembly = assemble(self.kind, self.given)
        now = assembly.algorithm.key_values | self.values
        names = [*({} if self.has_plugins else assembly.usual), *assembly.given, *self.values]
        return assembly.written({name: now[name] for name in names})

    def algorithm(self) -> Algorithm:
        return assemble(self.kind, self.given).algorithm.with_values(self.values)

    def first_round(
        self, described: Description, stream: str, trials: Ints, steps: Floats
    ) -> Round:
        return Round(
            *(0, self.K, self.H, client_weights(described, self.weights), self.participants),
            *(steps, self.schedule, stream, trials, self.participation),
            work=self.counts(described),
            span=self.timing.span,
        )

    def roster(self, algorithm: Algorithm, described: Description) -> Roster:
        return Roster(
            algorithm.sampler or self.sampler,
            self.dropout,
            self.sampler.present_stand_for_all,
            self.timing.clock(algorithm, described, self.problem.stream),
            self.timing.availability,
        )

    def server(
        self,
        described: Description,
        stream: str,
        trials: Ints,
        by_lane: Arrays,
        training_sets: TrainingSets | None = None,
    ) -> Server:
        """Return the server of some lanes, given each one's trial, `step` and other tuned keys."""
        values = self.values | {name: v[:, None] for name, v in by_lane.items() if name != "step"}
        algorithm = self.algorithm().for_model(described).with_values(values)
        privacy = None
        if self.row_noise and algorithm.row_privacy:
            clip = np.ones(len(trials)) * np.ravel(algorithm.row_privacy.clip)
            privacy = RowNoise(
                clip, np.array(self.row_noise.multipliers), *algorithm.gradients_a_turn
            )
        server = (BufferedServer if algorithm.round_scheduler.is_asynchronous else Server)(
            algorithm,
            Recipe(self.kind, self.given, values),
            self.first_round(described, stream, trials, by_lane["step"]),
            self.roster(algorithm, described),
            self.fault,
            "last" if self.stopping else self.output,
            described.itemsize,
            training_sets,
            self.problem.is_shuffled,
            privacy,
        )
        return algorithm.serving(server, described)

    def with_values(self, values: Mapping[str, Any]) -> "RunSpec":
        """Return it with these keys set. The step is no part of it, and K is yet to follow."""
        keys = {name: v for name, v in values.items() if name not in ("step", "schedule", "H")}
        spec = self.model_copy(update={"values": self.values | keys, "H": values.get("H", self.H)})
        schedule = Schedule(**values["schedule"]) if "schedule" in values else self.schedule
        warmup = spec.algorithm().warmup if keys else self.schedule.warmup
        return spec.model_copy(update={"schedule": replace(schedule, warmup=warmup)})

    def with_timing(self, **fields: Any) -> "RunSpec":
        return self.model_copy(update={"timing": self.timing.model_copy(update=fields)})


class Probe(NamedTuple):
    """Another way for the clients to train alone, in several configurations.

    Attributes:
        means: What it is, in words.
        factors: Each configuration's multiple of the cell's step.
        H: Its samples a round, if they are not the cell's.
        ridges: Each configuration's ridge, if it is a converged fit.
        kind: Its algorithm, if that is not the cell's. The factors are then the steps themselves.
    """

    means: str
    factors: tuple[float, ...]
    trials: int
    H: int | None = None
    ridges: tuple[float, ...] = ()
    kind: str = ""

    def in_place_of(self, spec: RunSpec) -> RunSpec:
        keys: dict[str, Any] = {"H": self.H, "work": EvenWork()} if self.H else {}
        if self.kind:
            keys |= {"kind": self.kind, "given": {}, "values": {}, "schedule": Schedule()}
        if self.ridges:
            keys |= {"K": 1, "output": "last", "stopping": None}
        return spec.model_copy(update=keys)


class Cell(BaseModel):
    """A strategy at one sweep point."""

    model_config = ConfigDict(frozen=True)

    label: str = ""
    specs: list[RunSpec]
    """One for each instance."""
    step: float | None
    """The step, or None where it is tuned."""
    search: Search | None
    tuned_for: Metric
    """What the search selects by. It is never measured on test rows."""
    metric: Metric
    """What the verdict ranks by."""
    statistic: float | str
    trials: int
    seed: int
    curve_points: int
    curve_trials: int
    every_gradient: bool
    twins: bool
    specs_to_tune: list[RunSpec] = []
    """The runs that tuning uses, where they alone set validation rows aside."""
    judged_by: Metric | None = None
    """The metric in which each client's gain over training alone is told."""
    probes: list[Probe] = []
    """Further runs of `alone`, which a client must beat too if it is to gain."""

    @property
    def spec(self) -> RunSpec:
        return self.specs[0]

    def with_specs(self, change: Callable[[RunSpec], RunSpec]) -> "Cell":
        specs, to_tune = (list(map(change, own)) for own in (self.specs, self.specs_to_tune))
        return self.model_copy(update={"specs": specs, "specs_to_tune": to_tune})


def by_content(digests: dict[str, str]) -> dict[str, str]:
    """Return a name for each file that stays the same when its folder is moved."""
    return {path: f"{Path(path).name} {digest}" for path, digest in digests.items()}


def client_weights(description: Description, weights: str, faulty: int = 0) -> Floats:
    """Return each client's weight. The last `faulty` ones have none."""
    sizes = description.rows.copy() if weights == "size" else np.ones(len(description.rows))
    if faulty >= len(sizes):
        raise DataError(f"leaves none of the {len(sizes)} clients honest", "faulty.count")
    sizes[len(sizes) - faulty :] = 0
    return sizes / sizes.sum()


def lane_width(algorithm: Algorithm, described: Description, participants: int, K: int) -> int:
    """Return about how many numbers the server holds for each lane."""
    dim, M = len(described.start), len(described.rows)
    state = algorithm.for_model(described).client_state_size(dim)
    messages = 0 if algorithm.aggregation.sums_suffice(everyone=False) else dim
    turns = algorithm.round_scheduler.turns_a_round(participants)
    held = M * max(state, dim) if algorithm.has_own_models else min(M, turns * K) * state
    if algorithm.round_scheduler.is_asynchronous:  # each client at work has a download
        return dim * (1 + participants + 2 * turns) + held + M * bool(state)
    drawn = participants < M or not algorithm.has("deterministic")
    return dim + held + participants * messages + M * drawn
