"""Tuning the cells and then running them, on any runtime, knowing clients by replies alone."""

from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from clients.arrays import Floats
from clients.replies import Description
from fedbatch.study.cells import Cell, Job, RunSpec
from fedbatch.study.metrics import roles_of
from fedbatch.study.outcomes import Outcome
from fedbatch.study.search import Search
from fedbatch.study.tuning import Tried, Tuner, tuner_for
from strategies.costs import Costs

Configuration = dict[str, Any]


@dataclass
class Tuning:
    tried: list[Tried] = field(default_factory=list)
    runs: int = 0
    stages: int = 0
    costs: Costs = field(default_factory=Costs)


@dataclass(frozen=True)
class CellOutcome:
    outcomes: list[Outcome]
    """Has one for each instance."""
    step: float
    tuned: Configuration
    tuning: Tuning | None

    @property
    def outcome(self) -> Outcome:
        return self.outcomes[0]


class Runtime(Protocol):
    def describe(self, specs: list[RunSpec]) -> list[Description]:
        """Return what each spec's clients say about themselves."""

    def execute(self, stage: str, jobs: list[Job]) -> list[Outcome]:
        """Run the jobs to their ends."""


def tune_and_run(cells: list[Cell], runtime: Runtime) -> list[CellOutcome]:
    """Return each cell's outcome, with the values that it ran at."""
    described = iter(runtime.describe([spec for cell in cells for spec in cell.specs]))
    descriptions = [[next(described) for _ in cell.specs] for cell in cells]
    tuners = {i: tuner for i, cell in enumerate(cells) if (tuner := tuner_of(cell))}
    records = {i: Tuning() for i in tuners}
    stages = max((len(tuner.stages) for tuner in tuners.values()), default=0)
    for stage in range(stages):
        asked = {i: tuner.ask() for i, tuner in tuners.items() if stage < len(tuner.stages)}
        work = {i: tuning_jobs(cells[i], descriptions[i], *asked[i]) for i in asked}
        jobs = _followed({i: [job for job, _ in own] for i, own in work.items()})
        outcomes = iter(runtime.execute(f"Tuning, stage {stage + 1} of {stages}", jobs))
        for i, own in work.items():
            totals, counts = np.zeros((2, len(asked[i][0])))
            for job, members in own:
                outcome = next(outcomes)
                totals[members] += _scores(tuners[i].search, outcome)
                counts[members] += 1
                records[i].runs += job.lanes
                records[i].costs += outcome.totals.costs
            tuners[i].tell((totals / counts).tolist())
            records[i].stages += bool(own)
            records[i].tried = tuners[i].tried

    chosen = [tuners[i].best if i in tuners else {} for i in range(len(cells))]
    finals = [
        [final_job(cell, own, values, instance) for instance, own in enumerate(all_own)]
        for cell, all_own, values in zip(cells, descriptions, chosen, strict=True)
    ]
    outcomes = iter(runtime.execute("Running trials", _followed(dict(enumerate(finals)))))
    return [
        CellOutcome(
            [next(outcomes) for _ in own], own[0].values["step"][0], chosen[i], records.get(i)
        )
        for i, own in enumerate(finals)
    ]


def _followed(jobs: dict[int, list[Job]]) -> list[Job]:
    """Return the cells' jobs in one list. The first of each cell shows its progress."""
    return [
        job if place else replace(job, cell=cell)
        for cell, own in jobs.items()
        for place, job in enumerate(own)
    ]


def tuner_of(cell: Cell) -> Tuner | None:
    return tuner_for(cell.search, f"{cell.seed}/tune") if cell.search else None


def stage_lengths(cells: list[Cell]) -> list[int]:
    """Return the exchanges with clients in each call to `execute`, when all cells share them."""
    tuned = [(len(tuner.stages), cell.spec.K + 1) for cell in cells if (tuner := tuner_of(cell))]
    stages = range(max((count for count, _ in tuned), default=0))
    lengths = [max(length for count, length in tuned if stage < count) for stage in stages]
    return [*lengths, max(cell.spec.K + 1 for cell in cells)]


def tuning_jobs(
    cell: Cell, descriptions: list[Description], configurations: list[Configuration], trials: int
) -> list[tuple[Job, list[int]]]:
    """Return jobs that spread each configuration's trials over the instances, each with its members.

    Configurations share a job if they differ only in keys that may differ by lane.
    """
    search = cell.search
    assert search
    by_lane = [axis.name for axis in search.axes if axis.by_lane]
    groups: dict[str, list[int]] = {}
    for index, values in enumerate(configurations):
        groups.setdefault(
            repr([v for name, v in values.items() if name not in by_lane]), []
        ).append(index)
    instances, jobs = max(min(len(cell.specs), trials // search.fewest_trials), 1), []
    for members in groups.values():
        shared = {name: v for name, v in configurations[members[0]].items() if name not in by_lane}
        values = {"step": (cell.step or 0.0,) * len(members)}
        values |= {name: tuple(float(configurations[i][name]) for i in members) for name in by_lane}
        for instance, spec in enumerate(cell.specs[:instances]):
            job = Job(
                spec.with_values(shared).model_copy(update={"metrics": search.extra_metrics}),
                descriptions[instance],
                _stream(cell, "tune", instance),
                values,
                range(trials // instances),
                every_gradient=search.metric == "mean_gradient_norm2",
                roles=roles_of(search.metric),
                scores_only=True,
            )
            jobs.append((job, members))
    return jobs


def final_job(cell: Cell, description: Description, tuned: Configuration, instance: int = 0) -> Job:
    return Job(
        cell.specs[instance].with_values(tuned),
        description,
        _stream(cell, "run", instance),
        {"step": (tuned.get("step", cell.step or 0.0),)},
        range(cell.trials),
        cell.curve_points,
        cell.curve_trials,
        cell.every_gradient,
        cell.twins,
    )


def _stream(cell: Cell, purpose: str, instance: int) -> str:
    return f"{cell.seed}/{purpose}" + f" {instance}" * bool(instance)


@np.errstate(over="ignore", invalid="ignore")
def _scores(search: Search, outcome: Outcome) -> Floats:
    """Return each configuration's statistic over its trials."""
    values = np.where(np.isnan(outcome.final[search.metric]), np.inf, outcome.final[search.metric])
    if "gradient" in search.metric:
        # A huge step can fling the model onto a plateau, where gradients vanish too.
        flung = np.median(outcome.final["loss"], axis=1) > outcome.first.start["loss"]
        values = np.where(flung[:, None], np.inf, values)
    if search.statistic == "mean":
        return values.mean(axis=1)
    level = 0.5 if search.statistic == "median" else float(search.statistic)
    return np.quantile(values, level, axis=1, method="inverted_cdf")
