"""The places where a plan can run on Flower: its simulation, nodes here, or a user's SuperLink."""

import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fedbatch.base.progress import Status, Watcher
from fedbatch.experiment.plan import Plan
from fedbatch.runtimes.flower.checks import flower_home
from fedbatch.runtimes.flower.orders import Release, RunCells, Terms
from fedbatch.runtimes.flower.sandbox import Sandbox
from fedbatch.runtimes.flower.submission import start_run, submit
from fedbatch.runtimes.flower.superlink import start_superlink, start_supernode
from fedbatch.runtimes.local import usable_cores
from fedbatch.tuning.stages import CellOutcome


def simulate(
    plan: Plan, jobs: int | None, watcher: Watcher, cache: Path | None
) -> list[CellOutcome]:
    cores = jobs or usable_cores()
    nodes = min(max(cores, 2), plan.most_clients)
    watcher(Status("Starting Flower's simulation"))
    with Sandbox() as sandbox:
        link = start_superlink(sandbox, "--simulation")
        resources = f"num-supernodes={nodes} client-resources-num-cpus=1 init-args-num-cpus={cores}"
        order = RunCells(runtime="simulation", cells=plan.cells, terms=Terms(nodes), cache=cache)
        return submit(sandbox, order, watcher, link, ["--federation-config", resources])


def deploy_here(
    plan: Plan, count: int, deadline: float, watcher: Watcher, cache: Path | None
) -> list[CellOutcome]:
    """Return the outcomes on a SuperLink and `count` nodes that are processes of this machine."""
    terms = Terms(count, deadline)
    watcher(Status("Starting a SuperLink and SuperNodes"))
    with Sandbox() as sandbox:
        link = start_superlink(sandbox)
        nodes = [start_supernode(sandbox, link, index, count) for index in range(count)]

        def restart_dead_nodes() -> None:
            for index, node in enumerate(nodes):
                if node.poll() is not None:
                    nodes[index] = start_supernode(sandbox, link, index, count)

        order = RunCells(runtime="deployment", cells=plan.cells, terms=terms, cache=cache)
        return submit(sandbox, order, watcher, link, supervise=restart_dead_nodes)


@contextmanager
def running_on(
    connection: str, plan: Plan, nodes: int | None, deadline: float
) -> Iterator[Callable[[Watcher, Path | None], list[CellOutcome]]]:
    """Yield what runs the plan on a user's SuperLink, which keeps its checkpoints until this ends well."""
    name, terms = plan.fingerprint("deployment"), Terms(nodes, deadline)
    order = RunCells(runtime="deployment", cells=plan.cells, terms=terms, server_cache=name)
    with Sandbox() as sandbox:
        sandbox.environment["FLWR_HOME"] = str(flower_home())

        def run(watcher: Watcher, _: Path | None) -> list[CellOutcome]:
            watcher(Status(f"Submitting to {connection}"))
            return submit(sandbox, order, watcher, connection)

        yield run
        with suppress(subprocess.TimeoutExpired):
            start_run(sandbox, Release(server_cache=name), connection).communicate(timeout=60)
