"""The server's container: runs one scenario on the nodes, and exits with the run's status."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from clients.support.errors import listed
from clients.support.files import digest
from clients.support.user_code import digests_with_dependencies
from fedbatch.api.pipeline import Options, run_plan
from fedbatch.base.errors import InputError
from fedbatch.base.files import become, chown_tree, copy_privately, umask
from fedbatch.base.progress import Status, Watcher
from fedbatch.cli import display
from fedbatch.cli.exits import exit_cleanly
from fedbatch.cli.progress import log_watcher
from fedbatch.deploy import layout
from fedbatch.deploy.credentials import issue_credentials, public_key_name
from fedbatch.deploy.gateway import Gateway
from fedbatch.experiment.plan import Plan, make_plan
from fedbatch.experiment.problems.problem_info import (
    ProblemInfo,
    Weighting,
    learn_problem,
    problem_info,
    settle,
)
from fedbatch.experiment.secure import has_masks
from fedbatch.runtimes.flower.checks import check_message_size, check_terms, require_deployable
from fedbatch.runtimes.flower.orders import DescribeSites, Order, RunCells, Terms
from fedbatch.runtimes.flower.sandbox import Sandbox
from fedbatch.runtimes.flower.submission import submit
from fedbatch.scenario.problem import Problem
from fedbatch.scenario.source import read_source
from fedbatch.scenario.sweep import sweep_points
from fedbatch.tuning.stages import CellOutcome

_KEYS, _INPUTS, _RESULTS = Path(layout.KEYS), Path(layout.INPUTS), Path(layout.RESULTS)
_SCENARIO_FOLDER = Path(layout.SCENARIO_FOLDER)
_CACHE = Path("/var/cache/fedbatch")
"""The image's compiled kernels, which only a user who can write there loads."""
_SECRETS = Path("/secrets")
"""The keys, if `fedbatch deploy --server` made them beforehand."""


def give_up_root(nodes: int) -> int | None:
    """Set up the volumes, and become the project's owner, whose results these are.

    If the results must be written as root, return the user that Flower and nginx must run as.
    """
    owner = Path(layout.PROJECT).stat()
    service = owner.st_uid or layout.SERVICE_USER
    if _SECRETS.exists():
        if lacking := [
            n for n in map(public_key_name, range(nodes)) if not (_SECRETS / n).exists()
        ]:
            raise InputError(
                f"secrets lacks {listed(lacking)}. Each site's check makes its own to send you."
            )
        copy_privately(_SECRETS, _KEYS)
    else:
        folders = [Path(layout.NODE_KEYS, str(node)) for node in range(nodes)]
        issue_credentials(_KEYS, folders, "superlink")
        for folder in folders:
            chown_tree(folder, layout.SERVICE_USER)
    _INPUTS.mkdir(exist_ok=True)
    for folder in (_KEYS, Path(layout.STATE), _INPUTS, _CACHE):
        chown_tree(folder, service)
    closed = ~owner.st_mode & 0o077  # the project's folder shows its owner's umask
    os.umask(closed | 0o022)
    with suppress(OSError):  # Docker creates it as root. Some engines and file systems refuse this.
        os.chown(_RESULTS, owner.st_uid, owner.st_gid)
        _RESULTS.chmod(_RESULTS.stat().st_mode & ~closed)
    if not owner.st_uid or _RESULTS.stat().st_uid != owner.st_uid:
        return service
    become(owner.st_uid, owner.st_gid)
    return None


def mirror_host_paths() -> None:
    """Let absolute paths into the scenario's folder mean the same here as on the host."""
    on_host = Path(os.path.normpath(Path(os.environ["HOST_PWD"], os.environ["SCENARIO_DIR"])))
    with suppress(OSError):  # where the image has that path itself, relative paths still work
        on_host.parent.mkdir(parents=True, exist_ok=True)
        on_host.symlink_to(_SCENARIO_FOLDER)


@contextmanager
def _saying_where_files_are_seen() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if "no such" not in str(error):
            raise
        raise InputError(
            f"{error}\nThe containers see only the project's folder, or SCENARIO_DIR if that is set. "
            "`fedbatch deploy` gathers files from anywhere."
        ) from None


def _number(variable: str, kind: type, meaning: str) -> Any:
    try:
        return kind(os.environ[variable])
    except ValueError:
        raise InputError(f"{variable} must be {meaning}, not {os.environ[variable]!r}") from None


def places_on_host(plan: Plan) -> dict[str, str]:
    """Return the input files' paths as results/NAME/scenario.yaml needs them on the host."""
    return {
        file: os.path.normpath(
            Path("../..", os.environ["SCENARIO_DIR"], os.path.relpath(file, _SCENARIO_FOLDER))
        )
        for file in plan.digests
        if Path(file).is_relative_to(_SCENARIO_FOLDER)
    }


def share_inputs(paths: Iterable[str]) -> dict[str, str]:
    """Copy the files that the scenario names for the nodes, and return where they now lie.

    Nodes see nothing else.
    """
    for old in _INPUTS.iterdir():
        shutil.rmtree(old)
    places = layout.input_places(path for path in paths if Path(path).exists())
    with umask(0o022):  # the nodes run as another user, and only they have this volume
        for path, place in places.items():
            (_INPUTS / place).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, _INPUTS / place)
    return {path: str(_INPUTS / place) for path, place in places.items()}


def run_scenario(gateway: Gateway) -> None:
    deadline, watcher = _number("DEADLINE", float, "seconds"), log_watcher()
    quorum = _number("QUORUM", int, "a number of nodes") if os.environ.get("QUORUM") else None
    options = Options(
        "deployment", parent=Path(_RESULTS.name), watcher=watcher, deadline=deadline, quorum=quorum
    )
    path = _SCENARIO_FOLDER / os.environ["SCENARIO"]
    with _saying_where_files_are_seen():
        source = read_source(path if path.is_file() else os.environ["SCENARIO"])
        scenarios = [point.scenario for point in sweep_points(source)[0]]
    terms = Terms(gateway.nodes, deadline, quorum, has_masks(source, scenarios, "deployment"))

    def send(order: Order, files: Iterable[str], watcher: Watcher) -> Any:
        if not gateway.is_open:
            watcher(Status("Starting the SuperLink"))
        places = share_inputs(files)
        return submit(gateway.sandbox, order, watcher, gateway.link, places=places)

    def learn(problem: Problem, weighting: Weighting) -> ProblemInfo:
        kept = {
            path
            for own in problem.site_files
            for path in own.values()
            if Path(path).is_relative_to(layout.SITES)
        }
        if not kept:
            return learn_problem(problem, weighting)
        digests = {
            path: digest(path, key) for path, key in problem.files.items() if path not in kept
        }
        digests |= digests_with_dependencies(digests)
        order = DescribeSites(problem=problem, digests=digests, terms=terms)
        surveys, description = send(order, digests, watcher)
        digests |= surveys.digests
        return problem_info(
            *settle(problem, surveys.sites, surveys.summed),
            weighting,
            digests,
            surveys.sites,
            description,
        )

    with _saying_where_files_are_seen():
        plan = make_plan(source, learn).on("deployment")
    check_message_size(plan)
    require_deployable(source, plan.scenarios)
    check_terms(plan, gateway.nodes, quorum)
    display.tell(plan.notes)
    display.warn(plan.warnings)

    checkpoints = Path(layout.STATE, "checkpoints", plan.fingerprint("deployment"))

    def tune_and_run(watcher: Watcher, _: Path | None) -> list[CellOutcome]:
        order = RunCells(runtime="deployment", cells=plan.cells, terms=terms, cache=checkpoints)
        return send(order, plan.digests, watcher)

    results, folder = run_plan(plan, replace(options, places=places_on_host(plan)), tune_and_run)
    shutil.rmtree(checkpoints, ignore_errors=True)
    display.tell(results.summary.notes[len(plan.notes) :])
    display.warn(results.summary.warnings[len(plan.warnings) :])
    display.show_results(results.summary)
    display.show_folder(folder, to_stderr=False)


if __name__ == "__main__":
    count = int(sys.argv[1])
    mirror_host_paths()
    os.chdir(_RESULTS.parent)  # so that messages name the results as the host does
    with (
        exit_cleanly(),
        Sandbox(give_up_root(count)) as sandbox,
        closing(Gateway(sandbox, count)) as opened,
    ):
        run_scenario(opened)
