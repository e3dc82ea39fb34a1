"""Everything that can be checked and worked out before the first round."""

import hashlib
import json
import platform
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib import metadata
from typing import Any

from clients.cohorts.cohort import Cohort
from clients.data.folds import FOLDS
from clients.support import plugins
from clients.support.errors import DataError
from clients.support.file_access import FileAccess
from clients.support.files import digest
from clients.support.memory import require_memory
from clients.support.user_code import (
    digests_with_dependencies,
    forget_readers,
    note_imports,
    run_file,
)
from fedbatch.base.build import build_id
from fedbatch.base.files import relocated
from fedbatch.base.numbers import counted, duration
from fedbatch.experiment.absences import absence_warnings, with_absences
from fedbatch.experiment.baselines import judging_clients, plan_baselines, with_affordable_baselines
from fedbatch.experiment.cells import Cell, by_content
from fedbatch.experiment.metric_choice import with_held_out_defaults, with_instance_for_each_client
from fedbatch.experiment.planned import PlannedCell, plan_cells
from fedbatch.experiment.problems.problem_info import ProblemInfo, Weighting, learn_problem
from fedbatch.experiment.reads import Reads
from fedbatch.experiment.search import tuning_budget
from fedbatch.experiment.secure import among_sites, has_masks
from fedbatch.scenario.absence import Absence
from fedbatch.scenario.problem import Problem
from fedbatch.scenario.schema import Scenario
from fedbatch.scenario.source import Source
from fedbatch.scenario.sweep import Point, sweep_points
from fedbatch.theory.prescriptions import theory_rounds

_NOT_POOLED = "The baseline pooled is left out, since the sites keep their data."
_NOT_CACHED = "Your code may read files in ways that cannot be seen, so its work is not cached and cannot resume."


@dataclass(frozen=True)
class Plan:
    source: Source
    resolved: dict[str, Any]
    planned_cells: list[PlannedCell]
    """The strategies' cells, and then the baselines'."""
    warnings: list[str]
    reads: Reads
    further_notes: tuple[str, ...] = ()

    @property
    def cohorts(self) -> dict[Problem, Cohort]:
        """The clients that planning has built and kept."""
        infos = (each.info for each in self.planned_cells)
        return {info.problem: info.cohort for info in infos if info.cohort}

    def on(self, runtime: str) -> "Plan":
        """Return the plan as a runtime runs it, where sites may keep their data or mask their sums."""
        masked = has_masks(self.source, self.scenarios, runtime)

        def is_private(planned: PlannedCell) -> bool:
            return masked or bool(planned.scenario.site_files and runtime == "deployment")

        kept = [
            among_sites(each, masked) if is_private(each) else each
            for each in self.planned_cells
            if not (each.baseline == "pooled" and is_private(each))
        ]
        notes = self.further_notes or (_NOT_POOLED,) * (len(kept) < len(self.planned_cells))
        return replace(self, planned_cells=kept, further_notes=notes)

    def attended(self, absences: list[Absence]) -> "Plan":
        """Return the plan as it ran under a quorum. Its scenario then replays that run."""
        cells = [with_absences(each, absences) for each in self.planned_cells]
        warnings = dict.fromkeys([*self.warnings, *(w for c in cells for w in absence_warnings(c))])
        keys = {
            "absent": [each.model_dump(mode="json", exclude_defaults=True) for each in absences]
        }
        return replace(
            self, planned_cells=cells, warnings=[*warnings], resolved=self.resolved | keys
        )

    @property
    def masked(self) -> bool:
        return self.planned_cells[0].cell.spec.masked

    @property
    def cells(self) -> list[Cell]:
        return [each.cell.model_copy(update={"label": each.label}) for each in self.planned_cells]

    @property
    def scenarios(self) -> list[Scenario]:
        """The scenario of each point of the sweep."""
        return list({id(each.scenario): each.scenario for each in self.planned_cells}.values())

    @property
    def most_clients(self) -> int:
        return max(planned.info.M for planned in self.planned_cells)

    @property
    def digests(self) -> dict[str, str]:
        return {path: d for cell in self.cells for path, d in cell.spec.digests.items()}

    @property
    def notes(self) -> list[str]:
        """What was read from the first few data files, and what tuning sets aside."""
        notes = list(
            dict.fromkeys(note for planned in self.planned_cells for note in planned.info.notes)
        )
        notes = notes if len(notes) <= 5 else [*notes[:4], f"Read {len(notes) - 4:,} more files."]
        notes += [*self.planned_cells[0].info.agreed_notes, *_sites_speeds(self.planned_cells[0])]
        notes += list(
            dict.fromkeys(
                filter(None, (_aside(each) for each in self.planned_cells if not each.baseline))
            )
        )[:1]
        return [*notes, *self.further_notes] + [_NOT_CACHED] * (not self.knows_inputs)

    @property
    def knows_inputs(self) -> bool:
        """Whether all that the users' code has read so far is known."""
        access = max(cell.spec.access for cell in self.cells)
        return access is FileAccess.NONE or (access is FileAccess.TRACED and self.reads.hold())

    def fingerprint(self, runtime: str) -> str:
        """Return a hash that is equal for runs with the same results, wherever their files lie."""
        keys = relocated([self.resolved, self.digests], by_content(self.digests))
        # A listing changes as results are written beside the files, which say more where there are any.
        read = sorted(by_content(self.reads.files or self.reads.folders).values())
        text = json.dumps([build_id(), runtime, keys, read], sort_keys=True, default=str)
        return hashlib.sha256(text.encode()).hexdigest()


def make_plan(
    source: Source, learn: Callable[[Problem, Weighting], ProblemInfo] = learn_problem
) -> Plan:
    """Check a scenario against its data, and return the plan of its cells.

    `learn` gets a problem and its weighting. Where sites keep their data, it asks them.
    """
    infos_learned: dict[tuple[Problem, Weighting], ProblemInfo] = {}
    reads = Reads()
    if any(map(plugins.split_reference, plugins.references(source.data))):
        forget_readers()
        reads.watch()

    def learned(point: Point, problem: Problem) -> ProblemInfo:
        scenario = point.scenario
        weighting = Weighting(scenario.weights, scenario.faulty.count if scenario.faulty else 0)
        if (problem, weighting) not in infos_learned:
            with _located(point), plugins.blaming(problem.files):
                found = learn(problem, weighting)
            # Only the first problem keeps its clients, or many splits would fill the memory.
            infos_learned[problem, weighting] = (
                replace(found, cohort=None) if infos_learned else found
            )
        return infos_learned[problem, weighting]

    def info(point: Point, instance: int = 0) -> ProblemInfo:
        return learned(point, point.scenario.instance(instance))

    def settle(points: list[Point]) -> list[Point]:
        _check_memory(points)  # before the clients are built, which can take a while
        points = [with_instance_for_each_client(point, info) for point in points]
        points = with_held_out_defaults(points, info)
        return [with_affordable_baselines(point, info(point)) for point in points]

    points, keys = sweep_points(source, settle)
    planned_cells, warnings = list[PlannedCell](), list[str]()
    for point in points:
        infos = [info(point, instance) for instance in range(point.scenario.instances)]
        with _located(point):
            own = plan_cells(point, _with_budget(point, infos[0], warnings), infos)
            baselines = plan_baselines(point, own, partial(learned, point))
            cells = judging_clients([*own, *baselines])
            planned_cells += [with_absences(each, point.scenario.absent) for each in cells]
    planned_cells.sort(key=lambda planned: bool(planned.baseline))
    warnings += [warning for planned in planned_cells for warning in _warnings(planned)]
    try:
        digests_with_dependencies(_plugin_files(planned_cells))
    except DataError as error:
        raise source.error("strategies", str(error)) from None
    prepared = [each.info.preparation for each in planned_cells]
    standardized = {each.standardized for each in prepared if each}
    if len(standardized) == 1 and all(prepared) and "data" in keys:  # the files have settled it
        keys["data"] = {**keys["data"], "standardize": standardized.pop()}
    return Plan(
        source, keys, _with_reads(planned_cells, reads), list(dict.fromkeys(warnings)), reads
    )


def _with_reads(planned_cells: list[PlannedCell], reads: Reads) -> list[PlannedCell]:
    """Return the cells with what their code could read, and what it has read or run so far."""
    read = reads.seal()
    unlisted = reads.code.difference(*(each.cell.spec.digests for each in planned_cells))
    note_imports(unlisted)

    def settled(planned: PlannedCell) -> PlannedCell:
        files = [path for path in _plugin_files([planned]) if path.endswith(".py")]
        if not (files or planned.cell.spec.kind == "flower"):  # Flower's code is not ours either
            return planned
        access = max((run_file(path).access for path in files), default=FileAccess.NONE)
        if access is FileAccess.TRACED and not reads.complete:
            access = FileAccess.UNKNOWN
        more = {path: digest(path) for path in sorted(unlisted) if access is FileAccess.UNKNOWN}
        known = {"access": access, "reads": f"{read * (access is FileAccess.TRACED)} {_versions()}"}
        return planned.with_specs(
            lambda spec: spec.model_copy(update=known | {"digests": spec.digests | more})
        )

    return list(map(settled, planned_cells))


@cache
def _versions() -> str:
    """Return the versions of the libraries that cached code may use."""
    found = [platform.python_version()]
    for name in ("numpy", "scipy", "scikit-learn", "pandas", "pillow", "torch", "flwr"):
        with suppress(metadata.PackageNotFoundError):
            found.append(metadata.version(name))
    return " ".join(found)


@contextmanager
def _located(point: Point) -> Iterator[None]:
    """Give a fault of the data or the objective its place in the scenario."""
    try:
        yield
    except DataError as error:
        problem = point.scenario.problem
        key = next(iter(problem.files.values()), "data" if problem.data else "objective")
        raise point.source.error(error.key or key, str(error)) from None


def _plugin_files(planned_cells: list[PlannedCell]) -> set[str]:
    """Return the Python files that the scenario itself names."""
    return {
        path
        for each in planned_cells
        for path in (*each.info.problem.files, *each.method.files, *each.scenario.metric_files)
    }


def _with_budget(point: Point, info: ProblemInfo, notes: list[str]) -> Scenario:
    """Return the scenario with numbers for H and K, which `epochs` and `theory` leave to the data."""
    scenario, T = point.scenario, point.scenario.T or 1
    if scenario.epochs:
        batches = (
            1
            if scenario.batch_size == "full"
            else info.description.rows.mean() / scenario.batch_size
        )
        H = max(round(scenario.epochs * batches), 1)
        return replace(point.source, data=point.source.data | {"H": H, "epochs": None}).validate()
    if scenario.K != "theory":
        return scenario
    if not info.reference.L:
        raise DataError("theory needs L, which is not known", "K")
    K = theory_rounds(info.reference.L, info.reference.mu, info.M, T)
    if K > T:
        notes.append(f"The theory asks for {K:,} rounds, more than T. K is cut to {T:,}.")
    return scenario.model_copy(update={"K": min(K, T)})


def _check_memory(points: list[Point]) -> None:
    """Refuse a run that cannot fit in memory.

    It counts float64s: four metrics of each kept trial, a copy to sort, and the kernels' tiles.
    """
    needs = Counter({"trials": 3 * max(p.scenario.trials for p in points)})
    for scenario in (point.scenario for point in points):
        cells, (H, K) = len(scenario.strategies), scenario.budget
        on_curves = min(scenario.trials, scenario.trials_on_curves)
        kept = 4 + FOLDS * (scenario.metric.is_held_out and not scenario.population)
        needs["trials"] += kept * cells * scenario.trials * scenario.instances
        needs["tune.trials"] += 4 * cells * tuning_budget(scenario) * scenario.is_tuned
        needs["curve_points"] += (
            8 * cells * on_curves * min(scenario.curve_points, 10**9 if scenario.seconds else H * K)
        )
        rows = 0 if scenario.batch_size == "full" else scenario.batch_size
        needs |= Counter(H=4 * H, batch_size=32 * 8 * rows)
    try:
        require_memory(8 * needs.total(), "this run", needs.most_common(1)[0][0])
    except DataError as error:
        raise points[0].source.error(error.key or "", str(error)) from None


def _aside(planned: PlannedCell) -> str | None:
    data, rows = planned.scenario.data, planned.info.description.held_out.get("validation")
    if (
        not (planned.cell.search or planned.cell.spec.stopping)
        or rows is None
        or data is None
        or not data.validation_share
    ):
        return None
    purpose = "tune" if planned.cell.search else "stop"
    return f"Set aside {counted(int(rows.sum()), 'validation row')} to {purpose} on. No strategy trains on them."


def _sites_speeds(planned: PlannedCell) -> list[str]:
    """Return which site has which of the listed speeds, since their order may not be the file's."""
    names, speeds = planned.info.names_or_numbers, planned.scenario.speed.listed
    if not speeds or names == list(map(str, range(len(names)))):
        return []
    pairs = [f"{name} {speed:g}" for name, speed in zip(names, speeds, strict=True)]
    return [
        f"The speeds go to the sites in this order: {', '.join(pairs[:12])}{', …' * (len(pairs) > 12)}."
    ]


def _on_absent_clients(scenario: Scenario) -> list[str]:
    if (
        not scenario.seconds
        or (missed := scenario.availability.chance_to_miss(scenario.seconds)) < 0.05
    ):
        return []
    return [
        f"The spells offline are long beside {duration(scenario.seconds)}, so in a trial about {missed:.0%} "
        "of the clients never come online."
    ]


def _warnings(planned: PlannedCell) -> list[str]:
    scenario, spec = planned.scenario, planned.cell.spec
    T, used = scenario.T or scenario.budget[0] * scenario.budget[1], spec.H * spec.K
    leftover = f"{spec.K} rounds of {spec.H} samples leave {T - used} of T = {T} unused."
    # A deadline's or a buffer's samples are no product of H and K, and tuning fills the budget.
    method, scheduler = planned.method, planned.method.scheduler
    counts_rounds = not (scheduler.fixed_seconds or scheduler.is_asynchronous or method.tunes_H)
    leaves_some = counts_rounds and not (
        scenario.seconds or planned.baseline or (method.H and not scenario.T)
    )
    return [
        *(w for info in planned.infos for w in info.warnings),
        *[leftover] * (used < T and leaves_some),
        *_on_absent_clients(scenario),
        *absence_warnings(planned),
        *spec.algorithm().remarks,
    ]
