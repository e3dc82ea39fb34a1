"""The units of work. They are plain data, so they can be sent to a server and key a cache."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict

from clients.protocol.replies import Description
from clients.protocol.requests import Recipe, TrainingSets
from clients.protocol.rounds import Round
from clients.protocol.schedules import Schedule
from clients.support.arrays import Arrays, Floats, Ints
from clients.support.errors import DataError
from clients.support.file_access import FileAccess
from clients.support.plugins import references
from fedbatch.base.files import relocated
from fedbatch.experiment.search_space import Search
from fedbatch.metrics.metric import Metric, held_out_metrics
from fedbatch.scenario.problem import Problem
from fedbatch.scenario.schema import Faulty
from fedbatch.scenario.work import AnyWork, EvenWork
from strategies.algorithm import Algorithm
from strategies.assembly import assemble
from strategies.federation.server import Server
from strategies.samplers.base import ClientSampler
from strategies.samplers.sampling import SAMPLERS
from strategies.schedulers import Availability

_MOST_KEPT = 2**22
"""Bounds the numbers that the cache keeps of a cell, in order to go on with more rounds."""


class RunSpec(BaseModel):
    """A strategy on a problem: all that decides a trial, but for its step and random stream."""

    model_config = ConfigDict(frozen=True)

    problem: Problem
    digests: dict[str, str]
    """Has the digests of the problem's files and the strategy's, by path."""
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
    """Has the further metrics of held-out rows."""

    participation: float = 1.0
    client_sampling: str = "proportional"
    dropout: float = 0.0
    work: AnyWork = EvenWork()
    fault: Faulty | None = None
    everyone: bool = True
    """Says that every client answers in every round, at its own weight."""

    @property
    def sampler(self) -> ClientSampler:
        """The scenario's sampler. An algorithm may have its own."""
        return SAMPLERS[self.client_sampling]

    @property
    def faulty(self) -> int:
        return self.fault.count if self.fault else 0

    @property
    def is_ideal(self) -> bool:
        """Says that every client does equal work in every round, and is honest."""
        return self.everyone and self.work == EvenWork() and not self.fault

    @property
    def is_deterministic(self) -> bool:
        """Whether all its trials are the same run."""
        quiet = self.problem.deterministic and not (self.fault and self.fault.is_random)
        return quiet and self.everyone and self.algorithm().has("deterministic")

    def minibatch_size(self, M: int) -> int | None:
        """Return the samples that a client puts into each update, if this is minibatch SGD."""
        plain = (
            self.work == EvenWork()
            and not self.sampler.is_independent
            and not (self.fault or self.dropout)
        )
        return self.algorithm().minibatch_size(self.H, M) if plain else None

    def counts(self, described: Description) -> Ints | None:
        """Return each client's samples in a round, unless they are all H."""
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
        algorithm, sampler = self.algorithm().with_values(values), self.sampler
        first = Round(
            0,
            self.K,
            self.H,
            client_weights(described, self.weights),
            self.participants,
            by_lane["step"],
            self.schedule,
            stream,
            trials,
            self.participation,
            work=self.counts(described),
        )
        return Server(
            algorithm,
            Recipe(self.kind, self.given, values),
            first,
            Availability(algorithm.sampler or sampler, self.dropout, sampler.present_stand_for_all),
            self.fault,
            self.output,
            described.itemsize,
            training_sets,
            self.problem.is_shuffled,
        )

    def with_values(self, values: Mapping[str, Any]) -> "RunSpec":
        """Return it with these keys set. The step is no part of it."""
        keys = {name: v for name, v in values.items() if name not in ("step", "schedule")}
        spec = self.model_copy(update={"values": self.values | keys})
        schedule = Schedule(**values["schedule"]) if "schedule" in values else self.schedule
        warmup = spec.algorithm().warmup if keys else self.schedule.warmup
        return spec.model_copy(update={"schedule": replace(schedule, warmup=warmup)})


class Cell(BaseModel):
    """A strategy at one sweep point."""

    model_config = ConfigDict(frozen=True)

    specs: list[RunSpec]
    """Has one for each instance."""
    step: float | None
    """Is None where it is searched for."""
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

    @property
    def spec(self) -> RunSpec:
        return self.specs[0]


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


@dataclass(frozen=True)
class Job:
    """Each configuration on each of `trials`. Lanes run through the trials fastest."""

    spec: RunSpec
    description: Description
    stream: str
    values: dict[str, tuple[float, ...]]
    """Has each configuration's `step`, and any other key that differs between them."""
    trials: range
    curve_points: int = 0
    curve_trials: int = 0
    """Trials below this number are recorded along the way."""
    every_gradient: bool = False
    """Says that every round is evaluated, for `mean_gradient_norm2`."""
    twins: bool = False
    """Says that each lane has a twin, whose training set differs in one example."""

    roles: tuple[str, ...] = ("test", "validation")
    """Names the held-out rows to evaluate."""
    by_fold: Metric | None = None
    """The metric of held-out rows to measure at the end without each fold of them as well."""
    scores_only: bool = False
    """Says that no model is to be kept."""
    offset: int = 0
    """Counts the configurations before this block's, in the job that it was split from."""
    cell: int | None = None
    """Is the cell whose progress this job's first lane stands for."""

    @property
    def configurations(self) -> int:
        return len(self.values["step"])

    @property
    def lanes(self) -> int:
        return self.configurations * len(self.trials)

    @property
    def M(self) -> int:
        return len(self.description.rows)

    @property
    def dim(self) -> int:
        return len(self.description.start)

    @cached_property
    def held_out_metrics(self) -> list[Metric]:
        recorded = held_out_metrics(self.spec.metrics, self.description)
        return [metric for metric in recorded if metric.rows in self.roles]

    def needs(self, tallied: str) -> bool:
        """Return whether one of its metrics needs `counts` by class, or each row's `outputs`."""
        return any(metric.measure.needs == tallied for metric in self.held_out_metrics)

    @property
    def lane_width(self) -> int:
        """Is about how many numbers the server holds for each lane."""
        spec, described = self.spec, self.description
        rows = sum(counts.sum() for counts in described.held_out.values()) * self.needs("outputs")
        width = lane_width(spec.algorithm(), self.dim, self.M, spec.participants, spec.K)
        width += (0 if spec.is_ideal else self.M) + spec.participants * self.dim * bool(spec.fault)
        return width + int(rows) * (described.classes or 1)

    @property
    def curve_lanes(self) -> int:
        return len(range(self.trials.start, min(self.trials.stop, self.curve_trials)))

    @property
    def curve_rounds(self) -> list[int]:
        return curve_rounds(self.spec.K, self.curve_points) if self.curve_lanes else []

    @property
    def identity(self) -> str:
        """Is equal for jobs with equal outcomes."""
        return f"{self._named(self.spec)} {self.curve_rounds}"

    @property
    def lineage(self) -> str | None:
        """Is equal for jobs that differ in K alone, if their first rounds are then the same.

        It is None otherwise, and where the last state is too large to be worth keeping.
        """
        spec, schedule = self.spec, self.spec.schedule
        knows_K = schedule.kind not in ("constant", "inverse") or schedule.warmup
        if self.scores_only or knows_K or spec.has_plugins:
            return None
        if (
            not spec.problem.objective.traits.is_expensive
            and self.lane_width * self.trials.stop > _MOST_KEPT
        ):
            return None
        return f"any K: {self._named(spec.model_copy(update={'K': 0}))}"

    def _named(self, spec: RunSpec) -> str:
        keys = relocated(spec.model_dump(mode="json"), by_content(spec.digests))
        asked = self.stream, self.values, self.trials, self.curve_lanes, self.roles
        folded = self.by_fold and self.by_fold.name
        return f"{keys} {asked} {folded} {self.every_gradient} {self.twins} {self.scores_only}"

    def split(self, lanes: int) -> list["Job"]:
        """Return blocks of about that many lanes. More trials leave the full blocks as they were."""
        trials = min(lanes, len(self.trials))
        count = lanes // trials
        return [
            replace(
                self,
                values={
                    name: values[start : start + count] for name, values in self.values.items()
                },
                trials=self.trials[t : t + trials],
                offset=start,
            )
            for start in range(0, self.configurations, count)
            for t in range(0, len(self.trials), trials)
        ]


def lane_width(algorithm: Algorithm, dim: int, M: int, participants: int, K: int) -> int:
    """Return about how many numbers the server holds for each lane."""
    state = algorithm.client_state_size(dim)
    messages = 0 if algorithm.aggregation.sums_suffice(everyone=False) else dim
    drawn = participants < M or not algorithm.has("deterministic")
    return dim + min(M, participants * K) * state + participants * messages + M * drawn


def curve_rounds(K: int, points: int) -> list[int]:
    """Return round 0 and `points` more: evenly spaced, with a start dense enough for a log axis."""
    if points >= K:
        return list(range(K + 1))
    if not points:
        return []
    even = np.linspace(K, 0, points - points // 5, endpoint=False).round()
    early = np.geomspace(1, even[-1], points // 5, endpoint=False).round()
    return np.unique([0, *early, *even]).astype(int).tolist()
