"""The local runtime's blocks, run as tasks of a Ray cluster that the user started."""

import copy
import logging
import os
import socket
import time
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from clients.cohorts.cohort import Cohort
from clients.support.user_code import user_modules
from fedbatch.base.build import build_id
from fedbatch.base.errors import InputError, RunError
from fedbatch.base.progress import Status, Watcher
from fedbatch.engine.blocks import run_block
from fedbatch.engine.cache import Cache
from fedbatch.engine.jobs import Job
from fedbatch.engine.trajectory import Checkpoint, Trajectory
from fedbatch.experiment.cells import Cell
from fedbatch.runtimes.flower.isolation import SWITCHES, VISIBLE_GPUS
from fedbatch.runtimes.local import LocalRuntime, Running
from fedbatch.tuning.stages import CellOutcome, tune_and_run

_RETRIES = 10
_SECONDS_WITHOUT_CPUS = 300


def check_address(address: str) -> None:
    """Refuse an address at which no cluster answers.

    Ray itself would retry for minutes, or start a cluster of its own.
    """
    if address == "auto":
        return
    host, _, port = address.removeprefix("ray://").rpartition(":")
    if not (host and port.isdecimal() and int(port) < 2**16):
        raise InputError(f"--ray {address}: give the head's HOST:PORT, as `ray start` prints it")
    try:
        socket.create_connection((host.strip("[]"), int(port)), 10).close()
    except OSError as error:
        raise RunError(f"no Ray cluster answers at {address}: {error.strerror or error}") from None


def tune_and_run_on(
    address: str, cells: list[Cell], watcher: Watcher, cache: Path | None
) -> list[CellOutcome]:
    os.environ.update({key: value for key, value in SWITCHES.items() if "USAGE_STATS" in key})
    os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"  # or a late thread would start a cluster of its own
    import ray

    watcher(Status(f"Connecting to Ray at {address}"))
    try:
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, RuntimeError, ValueError) as error:
        raise RunError(f"cannot use the Ray cluster at {address}: {error}") from None
    try:
        return tune_and_run(cells, _RayRuntime(ray, Cache(cache, "local"), watcher))
    except ray.exceptions.RayError as error:
        raise RunError(f"a Ray worker failed: {getattr(error, 'cause', error)}") from None
    finally:
        ray.shutdown()


class _RayRuntime(LocalRuntime):
    """A runtime whose threads each wait for one task. Ray runs a task again if its worker dies."""

    def __init__(self, ray: Any, cache: Cache, watcher: Watcher) -> None:
        super().__init__(cache, watcher, threads=2 * int(ray.cluster_resources().get("CPU", 0)) + 2)
        self.ray = ray
        for module in user_modules():  # workers may not have the plugins' files either
            ray.cloudpickle.register_pickle_by_value(module)
        self.task = ray.remote(
            num_cpus=1, max_retries=_RETRIES, runtime_env={"env_vars": VISIBLE_GPUS}
        )(_finish_remotely)
        # The clients travel with their data, so a worker needs no access to the files.
        self.shipped = lru_cache(maxsize=16)(ray.put)

    def teams(self, blocks: list[Job]) -> list[list[int]]:
        return [[index] for index in range(len(blocks))]

    def rounds(self, running: Running) -> Iterator[None]:
        trajectory = running.trajectory
        cohort = self.shipped(self.cohort(trajectory.job.spec))
        pending = self.task.remote(build_id(), trajectory, cohort)
        had_cpus_at = time.monotonic()
        while not self.ray.wait([pending], timeout=1)[0]:
            yield
            if self.ray.cluster_resources().get("CPU"):
                had_cpus_at = time.monotonic()
            elif time.monotonic() - had_cpus_at > _SECONDS_WITHOUT_CPUS:
                raise RunError(f"the Ray cluster has had no CPU for {_SECONDS_WITHOUT_CPUS} s")
        with running.lock:
            trajectory.saved = self.ray.get(pending)
            self.keep(trajectory)


def _finish_remotely(build: str, trajectory: Trajectory, cohort: Cohort) -> Checkpoint:
    if build != build_id():
        raise RunError(f"{socket.gethostname()} runs fedbatch {build_id()}, and this is {build}")
    trajectory = copy.deepcopy(trajectory)  # Ray delivers arrays read-only
    with threadpool_limits(1):
        run_block(trajectory, cohort)
    return trajectory.saved
