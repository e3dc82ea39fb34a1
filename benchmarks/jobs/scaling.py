"""Ten times the work, and twice the cores. Each time includes building the clients."""

import tracemalloc
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import fedbatch
from benchmarks.measure import best_time, row

BASE: dict[str, Any] = {
    "M": 8, "H": 16, "K": 40, "trials": 4096, "heterogeneity": 0.5, "noise": "gaussian",
    "objective": {"kind": "quadratic", "dim": 10},
    "strategies": [{"kind": "batched_fl", "step": 0.5}, {"kind": "fedavg", "step": 0.05}],
}  # fmt: skip


def cost(keys: dict[str, Any], jobs: int = 1) -> tuple[float, float]:
    """Seconds, and peak megabytes of what the run allocates."""
    seconds, _ = best_time(lambda: fedbatch.run(keys, jobs=jobs), 2)
    tracemalloc.start()
    fedbatch.run(keys, jobs=jobs)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak / 1e6


def tenfold(job: str, small: dict[str, Any], large: dict[str, Any]) -> None:
    before, after = cost(small), cost(large)
    ours, beside = ("{:.2f} s, {:.0f} MB".format(*figures) for figures in (after, before))
    result = f"{after[0] / before[0]:.1f}× the time, {after[1] / before[1]:.1f}× the memory"
    row(job, ours, f"a tenth: {beside}", result, "11×")


def sparse_problem(folder: str, features: int) -> dict[str, Any]:
    random, path = np.random.default_rng(0), Path(folder, f"{features}.libsvm")
    columns = (np.sort(random.choice(features, 30, replace=False)) + 1 for _ in range(5000))
    lines = (f"{i % 2} " + " ".join(f"{c}:0.5" for c in row) for i, row in enumerate(columns))
    path.write_text("\n".join(lines))
    objective = {"kind": "logistic", "l2": 1e-3}
    return BASE | {
        "noise": "none",
        "trials": 64,
        "H": 200,
        "objective": objective,
        "data": {"path": path},
    }


for key, name in (("trials", "trials"), ("M", "clients"), ("K", "rounds")):
    tenfold(f"Ten times the {name}", BASE, BASE | {key: 10 * BASE[key]})
few_trials = BASE | {"trials": 32}
tenfold("M = 10,000", few_trials | {"M": 1000}, few_trials | {"M": 10_000})
with TemporaryDirectory() as scratch:
    tenfold(
        "50,000 sparse features", sparse_problem(scratch, 5000), sparse_problem(scratch, 50_000)
    )

one, two = (
    best_time(lambda n=n: fedbatch.run(BASE | {"trials": 65_536}, jobs=n))[0] for n in (1, 2)
)
row("Two cores", f"{two:.2f} s", f"one core: {one:.2f} s", f"{one / two:.2f}× faster", "1.8×")
