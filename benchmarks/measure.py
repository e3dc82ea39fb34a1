"""What the benchmarks share."""

import json
import math
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import tomli_w

ROOT = Path(__file__).parents[1]
RELEASE = "711b5d1"
DATA = Path(os.environ.get("FEDBATCH_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
QUADRATIC: dict[str, Any] = {
    "M": 16, "H": 20, "K": 50, "trials": 1024, "curve_points": 0, "heterogeneity": 0.5,
    "objective": {"kind": "quadratic", "dim": 20},
    "noise": {"kind": "gaussian", "sigma": 1},
    "strategies": [{"kind": "fedavg", "step": 0.05}],
}  # fmt: skip

A9A: dict[str, Any] = {
    "M": 16, "H": 64, "K": 64, "trials": 256, "curve_points": 0,
    "objective": {"kind": "logistic", "l2": 1e-3, "intercept": False},
    "data": {"path": str(DATA / "a9a"), "split": "shared"},
    "strategies": [{"kind": "fedavg", "step": 0.2}],
}  # fmt: skip


def use_one_core() -> None:
    """Call it before importing a library that starts threads."""
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})


@contextmanager
def checked_out(commit: str) -> Iterator[str]:
    """A temporary folder with that commit's files."""
    with TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        yield folder


def best_time(work: Callable[[], Any], repeats: int = 3) -> tuple[float, Any]:
    """The least of several times, after a first call that compiles, and the work's result."""
    return best_in_turns(work, repeats=repeats)[0]


def best_in_turns(*works: Callable[[], Any], repeats: int = 5) -> list[tuple[float, Any]]:
    """As `best_time` for each work. They take turns, so that a slow spell of the machine hits all."""
    results, least = [work() for work in works], [math.inf] * len(works)
    for index, work in [*enumerate(works)] * repeats:
        start = time.perf_counter()
        work()
        least[index] = min(least[index], time.perf_counter() - start)
    return list(zip(least, results, strict=True))


def command_cost(*arguments: str, folder: str, **variables: str) -> tuple[float, float, str]:
    """The seconds, peak gigabytes and output of a `fedbatch` command."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "fedbatch", *arguments],
        cwd=folder,
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | variables,  # an install has bytecode
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    )
    output = process.stdout.read() if process.stdout else ""
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, f"fedbatch {' '.join(arguments)} failed"
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9, output


def require_same_mean(ours: Any, theirs: Any) -> None:
    """The two sides draw different samples, so their trials agree in distribution only."""
    (a, b), (spread_a, spread_b) = (
        [f(map(float, side)) for side in (ours, theirs)]
        for f in (statistics.fmean, statistics.variance)
    )
    assert abs(a - b) < 4.5 * (spread_a / len(ours) + spread_b / len(theirs)) ** 0.5, (a, b)


def flower_app(folder: Path, module: str, **config: str) -> str:
    """An app's folder, made of one of the modules here."""
    components = {"serverapp": f"{module}:server_app", "clientapp": f"{module}:client_app"}
    tool = {"flwr": {"app": {"publisher": "fedbatch", "components": components, "config": config}}}
    app = folder / "peer"
    app.mkdir()
    (app / "pyproject.toml").write_text(
        tomli_w.dumps({"project": {"name": "peer", "version": "1.0.0"}, "tool": tool})
    )
    shutil.copy(Path(__file__).with_name(f"{module}.py"), app)
    return str(app)


def in_simulation(sandbox: Any, app: str, nodes: int) -> str:
    """The log of an app's run in Flower's simulation."""
    from fedbatch.runtimes.flower.superlink import CONNECTION, start_superlink

    start_superlink(sandbox, "--simulation")
    federation = f"num-supernodes={nodes} client-resources-num-cpus=1"
    command = "flwr", "run", app, CONNECTION, "--stream", "--federation-config", federation
    return sandbox.start(*command).communicate()[0]


def trial_in_flower(clients: Any) -> tuple[float, float]:
    """The seconds and the loss of a trial of QUADRATIC under Flower's FedAvg, without its start-up."""
    import numpy as np

    from fedbatch.runtimes.flower.sandbox import Sandbox

    with Sandbox() as sandbox:
        problem = sandbox.folder / "problem.npz"
        np.savez(
            problem, A=clients.A, b=clients.b, start=clients.start, scale=clients.noise.scale(20)
        )
        log = in_simulation(
            sandbox, flower_app(sandbox.folder, "flower_fedavg", problem=str(problem)), 16
        )
    took, loss = re.findall(r"trial took (\S+) for (\S+)", log)[0]
    return float(took), float(loss)


def row(job: str, ours: str, beside: str, result: str, target: str) -> None:
    print(json.dumps([job, ours, beside, result, target]), flush=True)
