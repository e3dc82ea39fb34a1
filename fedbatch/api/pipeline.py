"""Running a plan on a runtime, and storing its results and their report."""

import uuid
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from clients.support.errors import DataError, suggestion
from clients.support.plugins import blaming
from fedbatch.analysis.summarize import summarize
from fedbatch.api import watching
from fedbatch.api.coefficients import coefficients_text, has_coefficients
from fedbatch.api.models import export_models, export_names
from fedbatch.base.errors import InputError, RunError
from fedbatch.base.files import portable_paths, write_atomically
from fedbatch.base.progress import Status, Watcher, unwatched
from fedbatch.engine.cache import Cache, cache_for
from fedbatch.experiment.plan import Plan
from fedbatch.results import folder
from fedbatch.results.data import ResultData
from fedbatch.results.destination import Destination, Output, named_folder, numbered_folder
from fedbatch.results.ownership import write_exports
from fedbatch.runtimes.local import LocalRuntime, usable_cores
from fedbatch.scenario.absence import Absence
from fedbatch.tuning.stages import CellOutcome, tune_and_run

RUNTIMES = ("local", "simulation", "deployment")
_APPLIES_TO = {
    "jobs": ("local", "simulation"),
    "ray": ("local",),
    "superlink": ("deployment",),
    "nodes": ("deployment",),
    "deadline": ("deployment",),
    "quorum": ("deployment",),
}

Executor = Callable[[Watcher, Path | None], list[CellOutcome]]
"""A function that runs a plan's cells, given a watcher and the folder of the cache."""


@dataclass(frozen=True)
class Options:
    runtime: str = "local"
    jobs: int | None = None
    out: Path | None = None
    parent: Path | None = None
    """The folder in which results get one named after the scenario, if there is no `out`."""
    overwrite: bool = False
    report: bool = True
    watcher: Watcher = unwatched
    superlink: str | None = None
    """The name of a Flower connection."""
    nodes: int | None = None
    deadline: float | None = None
    quorum: int | None = None
    ray: str | None = None
    """The address of a Ray cluster."""
    places: dict[str, str] | None = None
    """The input files' paths for the results folder, where a container's own would mislead."""
    callback: watching.Callback | None = None
    tensorboard: Path | None = None

    def __post_init__(self) -> None:
        if self.runtime not in RUNTIMES:
            raise InputError(
                f"unknown runtime {self.runtime!r}. {suggestion(self.runtime, RUNTIMES)}"
            )
        for name in ("jobs", "nodes", "deadline", "quorum"):
            if (value := getattr(self, name)) is not None and not value > 0:
                raise InputError(f"--{name} must be positive, not {value}")
        if self.ray and self.jobs:
            raise InputError("--jobs has no effect with --ray, which uses the whole cluster")
        for name, runtimes in _APPLIES_TO.items():
            if getattr(self, name) is not None and self.runtime not in runtimes:
                raise InputError(f"--{name} has no effect on the {self.runtime} runtime")


def run_plan(
    plan: Plan, options: Options, executor: Executor | None = None
) -> tuple[ResultData, Path | None]:
    """Return the results, and the folder that they were written to."""
    plan = plan if executor else plan.on(options.runtime)
    with ExitStack() as stack:
        callbacks = [options.callback] if options.callback else []
        if options.tensorboard:
            callbacks.append(stack.enter_context(watching.tensorboard(options.tensorboard)))
        if callbacks and not any(cell.curve_points for cell in plan.cells):
            raise plan.source.error("curve_points", "is 0, so there are no curves to follow")
        options = replace(options, watcher=watching.labelling(plan, options.watcher, callbacks))
        return _run(plan, options, executor or _executor(plan, options, stack))


def _run(plan: Plan, options: Options, executor: Executor) -> tuple[ResultData, Path | None]:
    names = [name for name in folder.FILES if options.report or name != folder.REPORT]
    names += folder.BASELINE_FILES if plan.planned_cells[-1].baseline else ()
    names += [folder.COEFFICIENTS] * has_coefficients(plan)
    output = Output(
        plan.fingerprint(options.runtime + " with a quorum" * bool(options.quorum)),
        [*names, *export_names(plan).values()],
        options.overwrite,
    )

    def compute(cache: Path | None) -> ResultData:
        try:
            with blaming(plan.digests):
                outcomes = executor(options.watcher, cache)
                options.watcher(Status("Summarizing"))
                absences = [Absence(**each) for each in outcomes[0].absences]
                ran = plan.attended(absences) if absences else plan
                local, threads = Cache(cache, "local", plan.reads), options.jobs or usable_cores()
                return summarize(ran, outcomes, options.runtime, local, options.watcher, threads)
        except DataError as error:
            raise RunError(str(error)) from error.__cause__

    if options.out:
        claim = named_folder(options.out, output, options.watcher)
    elif options.parent:
        claim = numbered_folder(options.parent, plan.source.name, output)
    else:
        return compute(None), None
    with claim as destination:
        try:
            with cache_for(destination.cache, output.fingerprint, options.overwrite) as cache:
                results = compute(cache)
                repeats = plan.knows_inputs and not (options.quorum and results.summary.attendance)
                if not (options.out or repeats):  # then no later run counts as the same
                    unique = replace(output, fingerprint=uuid.uuid4().hex)
                    destination = replace(destination, output=unique)
                stored = _store(results, plan, destination, options)
        except OSError as error:
            raise RunError(
                f"cannot write {error.filename or destination.folder}: {error.strerror or error}. "
                "Finished work is kept, and the same command resumes it."
            ) from None
        if options.report:
            options.watcher(Status("Writing the report"))
            _write_report(stored, plan.source.name, destination.folder)
    return results, destination.folder


def _store(
    results: ResultData, plan: Plan, destination: Destination, options: Options
) -> ResultData:
    """Write all but the report, and return the results with paths as the folder has them."""
    places = options.places or portable_paths(plan.digests, plan.source.project, destination.folder)
    stored = folder.with_paths(results, places)
    with destination.drafting() as draft:
        folder.save(stored, draft)
        export_models(plan, results, draft)
        if folder.COEFFICIENTS in destination.output.names:
            write_atomically(draft / folder.COEFFICIENTS, coefficients_text(results))
    return stored


def _write_report(stored: ResultData, name: str, place: Path) -> None:
    try:
        from fedbatch.report.page import render_page

        write_exports(place, {folder.REPORT: render_page({name: stored})})
    except Exception as error:
        cause = error if isinstance(error, InputError | RunError) else repr(error)
        raise RunError(
            f"the results are stored in {place}, but their report failed: {cause}\n"
            "`fedbatch report` tries again."
        ) from error


def _executor(plan: Plan, options: Options, until_stored: ExitStack) -> Executor:
    """Return the runtime's executor, after refusing whatever that runtime cannot run."""
    if options.runtime == "local" and not options.ray:
        return lambda watcher, cache: tune_and_run(
            plan.cells,
            LocalRuntime(Cache(cache, "local", plan.reads), watcher, options.jobs, plan.cohorts),
        )
    from fedbatch.runtimes import ray_cluster
    from fedbatch.runtimes.flower import checks, launch
    from fedbatch.runtimes.flower.orders import Terms

    if options.ray:
        checks.require_ray("--ray")
        ray_cluster.check_address(options.ray)
        return partial(ray_cluster.tune_and_run_on, options.ray, plan.cells)
    checks.check_message_size(plan)
    place = options.out or (options.parent and options.parent / plan.source.name)
    sites = place and Path(f"{place.resolve()}-sites")
    if options.runtime == "simulation":
        checks.require_ray("the simulation")
        checks.check_terms(plan, launch.simulated_nodes(plan, options.jobs), None)
        return partial(launch.simulate, plan, options.jobs, sites)
    checks.require_deployable(plan.source, plan.scenarios)
    nodes = (
        options.nodes if options.superlink else checks.node_count(plan.most_clients, options.nodes)
    )
    checks.check_terms(plan, nodes, options.quorum)
    terms = Terms(nodes, options.deadline or checks.DEFAULT_DEADLINE, options.quorum, plan.masked)
    if options.superlink:
        checks.check_connection(options.superlink)
        return until_stored.enter_context(launch.running_on(options.superlink, plan, terms))
    return partial(launch.deploy_here, plan, terms, sites)
