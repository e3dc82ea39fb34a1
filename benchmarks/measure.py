"""What the benchmarks share."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

DATA = Path(os.environ.get("FEDBATCH_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


def use_one_core() -> None:
    """Call it before importing a library that starts threads."""
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})


def best_time(work: Callable[[], Any], repeats: int = 3) -> tuple[float, Any]:
    """The least of several times, after a first call that compiles, and the work's result."""
    result, times = work(), []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times), result


def command_cost(*arguments: str, folder: str, **variables: str) -> tuple[float, float, str]:
    """The seconds, peak gigabytes and output of a `fedbatch` command."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "fedbatch", *arguments],
        cwd=folder,
        env=os.environ | variables,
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
    error = np.sqrt(np.var(ours) / len(ours) + np.var(theirs) / len(theirs))
    assert abs(np.mean(ours) - np.mean(theirs)) < 4.5 * error, (np.mean(ours), np.mean(theirs))


def row(job: str, ours: str, beside: str, result: str, target: str) -> None:
    print(json.dumps([job, ours, beside, result, target]), flush=True)
