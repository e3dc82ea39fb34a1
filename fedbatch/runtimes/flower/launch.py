"""The places where a plan can run on Flower: its simulation, nodes here, or a user's SuperLink."""

import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fedbatch.base.progress import Status, Watcher
from fedbatch.experiment.plan import Plan
from fedbatch.runtimes.flower import internals
from fedbatch.runtimes.flower.checks import flower_home
from fedbatch.runtimes.flower.host import SITES_VARIABLE
from fedbatch.runtimes.flower.orders import Release, RunCells, Terms
from fedbatch.runtimes.flower.sandbox import Sandbox
from fedbatch.runtimes.flower.submission import start_run, submit
from fedbatch.runtimes.flower.superlink import start_superlink, start_supernode
from fedbatch.runtimes.local import usable_cores
from fedbatch.tuning.stages import CellOutcome


def simulated_nodes(plan: Plan, jobs: int | None) -> int:
    return min(max(jobs or usable_cores(), 2), plan.most_clients)


def simulate(
    plan: Plan, jobs: int | None, sites: Path | None, watcher: Watcher, cache: Path | None
) -> list[CellOutcome]:
    cores, terms = jobs or usable_cores(), Terms(simulated_nodes(plan, jobs), masked=plan.masked)
    watcher(Status("Starting Flower's simulation"))
    with _sandbox(sites) as sandbox:
        link = start_superlink(sandbox, "--simulation")
        resources = (
            f"num-supernodes={terms.nodes} client-resources-num-cpus=1 init-args-num-cpus={cores}"
        )
        order = RunCells(runtime="simulation", cells=plan.cells, terms=terms, cache=cache)
        return submit(sandbox, order, watcher, link, ["--federation-config", resources])


def deploy_here(
    plan: Plan, terms: Terms, sites: Path | None, watcher: Watcher, cache: Path | None
) -> list[CellOutcome]:
    """Return the outcomes on a SuperLink and nodes that are processes of this machine."""
    watcher(Status("Starting a SuperLink and SuperNodes"))
    code = {
        f"--code-dir={Path(path).resolve().parent}" for path in plan.digests if path.endswith(".py")
    }
    flags = sorted(code) + ["--stock"] * (not internals.AVAILABLE)
    with _sandbox(sites) as sandbox:
        link, count = start_superlink(sandbox), terms.nodes or 1
        nodes = [start_supernode(sandbox, link, index, count, *flags) for index in range(count)]

        def restart_dead_nodes() -> None:
            for index, node in enumerate(nodes):
                if node.poll() is not None:
                    nodes[index] = start_supernode(sandbox, link, index, count, *flags)

        order = RunCells(runtime="deployment", cells=plan.cells, terms=terms, cache=cache)
        return submit(sandbox, order, watcher, link, supervise=restart_dead_nodes)


@contextmanager
def _sandbox(sites: Path | None) -> Iterator[Sandbox]:
    """Yield a sandbox whose nodes have their own folders in `sites`, or else in its scratch folder."""
    with Sandbox() as sandbox:
        sandbox.environment[SITES_VARIABLE] = str((sites or sandbox.folder).absolute())
        yield sandbox


@contextmanager
def running_on(
    connection: str, plan: Plan, terms: Terms
) -> Iterator[Callable[[Watcher, Path | None], list[CellOutcome]]]:
    """Yield what runs the plan on a user's SuperLink, which keeps its checkpoints until this ends well."""
    name = plan.fingerprint("deployment")
    order = RunCells(runtime="deployment", cells=plan.cells, terms=terms, server_cache=name)
    with Sandbox() as sandbox:
        sandbox.environment["FLWR_HOME"] = str(flower_home())

        def run(watcher: Watcher, _: Path | None) -> list[CellOutcome]:
            watcher(Status(f"Submitting to {connection}"))
            return submit(sandbox, order, watcher, connection)

        yield run
        with suppress(subprocess.TimeoutExpired):
            start_run(sandbox, Release(server_cache=name), connection).communicate(timeout=60)
