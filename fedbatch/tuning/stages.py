"""Tuning the cells and then running their trials, on any runtime."""

from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from clients.protocol.replies import Description
from fedbatch.engine.jobs import Job
from fedbatch.engine.outcomes import Outcome
from fedbatch.experiment.budgets import with_values
from fedbatch.experiment.cells import Cell, Probe, RunSpec
from fedbatch.experiment.search_space import Configuration
from fedbatch.metrics.metric import MEAN_GRADIENT_NORM
from fedbatch.tuning.heat import Tried
from fedbatch.tuning.scoring import scored
from fedbatch.tuning.tuner import Entry, Tuner
from strategies.federation.costs import Costs


@dataclass
class Tuning:
    """What a cell's search tried and spent."""

    chosen: Configuration = field(default_factory=dict)
    tried: list[Tried] = field(default_factory=list)
    runs: int = 0
    rounds: int = 0
    """A stage's runs share their rounds."""
    costs: Costs = field(default_factory=Costs)


@dataclass(frozen=True)
class CellOutcome:
    outcomes: list[Outcome]
    """The outcome on each instance."""
    step: float
    tuning: Tuning | None
    probed: list[list[Outcome]] = field(default_factory=list)
    """The outcome of each of the cell's probes on each instance."""
    absences: list[dict[str, Any]] = field(default_factory=list)
    """Who missed which rounds under a quorum, as a scenario's `absent` lists them."""

    @property
    def tuned(self) -> Configuration:
        return self.tuning.chosen if self.tuning else {}

    @property
    def outcome(self) -> Outcome:
        return self.outcomes[0]


class Runtime(Protocol):
    def describe(self, specs: list[RunSpec]) -> list[Description]:
        """Return what each spec's clients say about themselves."""

    def execute(self, stage: str, jobs: list[Job]) -> list[Outcome]:
        """Return the jobs' outcomes. `stage` names them in the progress."""


def tune_and_run(cells: list[Cell], runtime: Runtime) -> list[CellOutcome]:
    """Return each cell's outcome, with the values that it ran at."""
    problems = {spec.problem: spec for cell in cells for spec in (*cell.specs, *cell.specs_to_tune)}
    described = dict(zip(problems, runtime.describe(list(problems.values())), strict=True))
    to_tune = [
        [described[spec.problem] for spec in cell.specs_to_tune or cell.specs] for cell in cells
    ]
    tunings, finals = tune(cells, to_tune, runtime), {}
    for i, cell in enumerate(cells):
        chosen = tunings[i].chosen if i in tunings else {}
        tuned = with_values(cell, chosen, described[cell.spec.problem])
        jobs = [
            final_job(tuned, described[spec.problem], chosen, n)
            for n, spec in enumerate(cell.specs)
        ]
        finals[i] = jobs + [_probing(job, probe) for probe in cell.probes for job in jobs]
    outcomes, found = iter(runtime.execute("Running trials", _followed(finals))), []
    for i, cell in enumerate(cells):
        own, *probed = ([next(outcomes) for _ in cell.specs] for _ in (cell, *cell.probes))
        found.append(CellOutcome(own, finals[i][0].values["step"][0], tunings.get(i), probed))
    return found


def _probing(job: Job, probe: Probe) -> Job:
    step = 1.0 if probe.kind else job.values["step"][0]
    steps = tuple(factor * step for factor in probe.factors)
    return replace(
        job,
        spec=probe.in_place_of(job.spec),
        values={"step": steps} | ({"ridge": probe.ridges} if probe.ridges else {}),
        trials=range(probe.trials),
        curve_trials=0,
        by_fold=None,
        scores_only=True,
    )


def tune(
    cells: list[Cell], descriptions: list[list[Description]], runtime: Runtime
) -> dict[int, Tuning]:
    """Return the search of each cell that has one, by its index. All share each stage's rounds."""
    tuners = {i: tuner for i, cell in enumerate(cells) if (tuner := tuner_of(cell))}
    records = {i: Tuning() for i in tuners}
    stages = max((tuner.stages for tuner in tuners.values()), default=0)
    for stage in range(stages):
        entries = {
            i: [_EntryJobs(cells[i], descriptions[i], entry) for entry in tuner.ask(stage)]
            for i, tuner in tuners.items()
        }
        jobs = {
            i: [replace(job, stage=stage + 1) for entry in own for job in entry.jobs]
            for i, own in entries.items()
        }
        ended = iter(runtime.execute(f"Tuning, stage {stage + 1} of {stages}", _followed(jobs)))
        for i, own in entries.items():
            record = records[i]
            for entry in own:
                results = [next(ended) for _ in entry.jobs]
                entry.tell(results)
                record.costs = sum((result.totals.costs for result in results), record.costs)
            record.runs += sum(job.lanes for job in jobs[i])
            record.rounds += max((job.spec.K for job in jobs[i]), default=0)
    return {i: replace(records[i], chosen=t.best.values, tried=t.tried) for i, t in tuners.items()}


def _followed(jobs: dict[int, list[Job]]) -> list[Job]:
    """Return the cells' jobs in one list. The first of each cell shows its progress."""
    return [
        job if place else replace(job, cell=cell)
        for cell, own in jobs.items()
        for place, job in enumerate(own)
    ]


def tuner_of(cell: Cell) -> Tuner | None:
    return Tuner(cell.search, f"{cell.seed}/tune") if cell.search else None


def stage_lengths(cells: list[Cell]) -> list[int]:
    """Return the exchanges with clients in each call to `execute`, when all cells share them."""
    tuned = [(tuner.stages, cell.spec.exchanges) for cell in cells if (tuner := tuner_of(cell))]
    stages = range(max((count for count, _ in tuned), default=0))
    lengths = [max(length for count, length in tuned if stage < count) for stage in stages]
    return [*lengths, max(cell.spec.exchanges for cell in cells)]


class _EntryJobs:
    """The jobs that spread the trials of an entry's candidates over the instances.

    Candidates share a job if they differ only in keys that may differ by lane.
    """

    def __init__(self, cell: Cell, descriptions: list[Description], entry: Entry) -> None:
        search, metric = cell.search, cell.tuned_for
        assert search
        self.cell, self.described, self.entry = cell, descriptions[0], entry
        self.instances, self.jobs = search.instances_seen(entry.trials), list[Job]()
        by_lane = [axis.name for axis in search.axes if axis.by_lane]

        def shared(values: Configuration) -> Configuration:
            return {name: value for name, value in values.items() if name not in by_lane}

        self.groups: dict[str, list[Configuration]] = {}
        for values in entry.candidates:
            self.groups.setdefault(repr(shared(values)), []).append(values)
        for members in self.groups.values():
            lanes = {"step": (cell.step or 0.0,) * len(members)}
            lanes |= {name: tuple(float(values[name]) for values in members) for name in by_lane}
            own = with_values(cell, shared(members[0]), descriptions[0])
            for instance, spec in enumerate((own.specs_to_tune or own.specs)[: self.instances]):
                job = Job(
                    spec.model_copy(update={"metrics": metric.kinds_to_ask}),
                    descriptions[instance],
                    stream_of(cell, "tune", instance),
                    lanes,
                    range(entry.trials // self.instances),
                    every_gradient=metric == MEAN_GRADIENT_NORM,
                    twins=metric.needs_twins,
                    roles=spec.stopping.metric.roles if spec.stopping else metric.roles,
                    scores_only=True,
                    needs_gradient=metric.is_gradient_norm,
                )
                self.jobs.append(job)

    def tell(self, outcomes: list[Outcome]) -> None:
        """Tell the heat how its candidates did, in their order, given each job's outcome."""
        found: dict[str, Tried] = {}
        for group, members in enumerate(self.groups.values()):
            own = outcomes[group * self.instances : (group + 1) * self.instances]
            found |= {repr(t.values): t for t in scored(self.cell, self.described, members, own)}
        self.entry.heat.tell(found[repr(values)] for values in self.entry.candidates)


def final_job(cell: Cell, description: Description, tuned: Configuration, instance: int = 0) -> Job:
    """Return the trials of a cell that has its tuned values, but for the step."""
    return Job(
        cell.specs[instance],
        description,
        stream_of(cell, "run", instance),
        {"step": (tuned.get("step", cell.step or 0.0),)},
        range(cell.trials),
        cell.curve_points,
        cell.curve_trials,
        cell.every_gradient,
        cell.twins,
        by_fold=cell.metric if cell.metric.rows in description.held_out else None,
        judged_by=cell.judged_by,
    )


def stream_of(cell: Cell, purpose: str, instance: int) -> str:
    return f"{cell.seed}/{purpose}" + f" {instance}" * bool(instance)
