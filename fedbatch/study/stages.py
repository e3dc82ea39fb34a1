"""Tuning the cells and then running them, on any runtime, knowing clients by replies alone."""

from dataclasses import dataclass
from typing import Any, Protocol

from clients.replies import Description
from fedbatch.scenario.methods import Tune
from fedbatch.study.cells import Cell, Job, RunSpec
from fedbatch.study.outcomes import Outcome
from fedbatch.study.tuning import StepSearch

_MEASURED_AS = {"suboptimality": "loss", "excess_risk": "test_loss", "test_accuracy": "test_error"}
"""The server measures these, which are least at the same step."""


@dataclass(frozen=True)
class CellOutcome:
    outcome: Outcome
    step: float
    tuning: dict[str, Any] | None


class Runtime(Protocol):
    def describe(self, specs: list[RunSpec]) -> list[Description]:
        """What each spec's clients say about themselves."""

    def execute(self, stage: str, jobs: list[Job]) -> list[Outcome]:
        """Run the jobs to their ends."""


def tune_and_run(cells: list[Cell], runtime: Runtime) -> list[CellOutcome]:
    """Return each cell's outcome, with the step that it ran at."""
    descriptions = runtime.describe([cell.spec for cell in cells])
    tuned = {i: cell.step for i, cell in enumerate(cells) if isinstance(cell.step, Tune)}
    searches = {i: StepSearch(descriptions[i], tune.statistic) for i, tune in tuned.items()}
    for stage in ("Tuning, wide grid", "Tuning, fine grid") if tuned else ():
        jobs = [tuning_job(cells[i], descriptions[i], searches[i].next_steps()) for i in tuned]
        for i, job, outcome in zip(tuned, jobs, runtime.execute(stage, jobs), strict=True):
            metric = _MEASURED_AS.get(str(tuned[i].metric), tuned[i].metric)
            searches[i].record(job.values["step"], outcome.final, str(metric))

    steps = [
        searches[i].best if isinstance(cell.step, Tune) else cell.step
        for i, cell in enumerate(cells)
    ]
    outcomes = runtime.execute("Running trials", list(map(final_job, cells, descriptions, steps)))
    return [
        CellOutcome(outcome, steps[i], searches[i].summary() if i in tuned else None)
        for i, outcome in enumerate(outcomes)
    ]


def stage_lengths(cells: list[Cell]) -> list[int]:
    """The exchanges with clients in each call to `execute`, when all cells share them."""
    tuned = [cell.spec.K + 1 for cell in cells if isinstance(cell.step, Tune)]
    final = max(cell.spec.K + 1 for cell in cells)
    return [max(tuned), max(tuned), final] if tuned else [final]


def tuning_job(cell: Cell, description: Description, steps: tuple[float, ...]) -> Job:
    assert isinstance(cell.step, Tune) and cell.step.trials
    return Job(
        cell.spec,
        description,
        f"{cell.seed}/tune",
        {"step": steps},
        range(cell.step.trials),
        every_gradient=cell.step.metric == "mean_gradient_norm2",
    )


def final_job(cell: Cell, description: Description, step: float) -> Job:
    return Job(
        cell.spec,
        description,
        f"{cell.seed}/run",
        {"step": (step,)},
        range(cell.trials),
        cell.curve_points,
        cell.curve_trials,
        cell.every_gradient,
        cell.twins,
    )
