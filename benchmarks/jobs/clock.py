"""What asynchronous rounds cost to simulate, with the clients built beforehand."""

import tracemalloc
from typing import Any

from benchmarks.measure import QUADRATIC, best_time, row
from fedbatch.experiment.plan import make_plan
from fedbatch.runtimes.local import LocalRuntime
from fedbatch.scenario.source import read_source
from fedbatch.tuning.stages import tune_and_run

CLOCK: dict[str, Any] = {"speed": "lognormal", "cost": {"round_seconds": 1, "sample_seconds": 0.05}}
BY_SAMPLES = QUADRATIC | CLOCK | {"K": None, "T": 1000}


def cost(keys: dict[str, Any], **method: Any) -> tuple[float, float, float]:
    """Return the rounds' seconds on one thread, their peak megabytes, and the samples that they draw."""
    keys = keys | {"strategies": [{"kind": "fedavg", "step": 0.05} | method]}
    cells, runtime = make_plan(read_source(keys)).cells, LocalRuntime(threads=1)
    seconds, (done,) = best_time(lambda: tune_and_run(cells, runtime), 2)
    tracemalloc.start()
    tune_and_run(cells, runtime)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak / 1e6, done.outcome.totals.costs.samples


for job, more, buffer in (
    ("A buffer of 4 among 16 clients, 1,024 trials", {}, 4),
    ("A buffer of 1", {}, 1),
    ("A buffer of 4, with dropouts", {"dropout": 0.1}, 4),
    ("A buffer of 4, with 16 of 64 clients at work", {"M": 64, "participation": 0.25}, 4),
):
    for kind in ("fedavg", "batched_fl"):
        ours, _, samples = cost(BY_SAMPLES | more, kind=kind, buffer=buffer)
        waiting, _, as_many = cost(BY_SAMPLES | more, kind=kind)
        ratio = ours / samples / (waiting / as_many)
        row(
            f"{job}: {kind}",
            f"{ours:.2f} s",
            f"synchronous: {waiting:.2f} s",
            f"{ratio:.1f}× a sample's time",
            "3×",
        )

few = QUADRATIC | CLOCK | {"K": 200, "trials": 64, "objective": {"kind": "quadratic", "dim": 10}}
large, small = (cost(few | {"M": M, "participation": 100 / M}, buffer=10) for M in (20_000, 2000))
row(
    "100 of 20,000 clients at work, 64 trials",
    "{:.2f} s, {:.1f} MB".format(*large),
    "100 of 2,000: {:.2f} s, {:.1f} MB".format(*small),
    f"{large[0] / small[0]:.1f}× the time, {large[1] / small[1]:.1f}× the memory",
    "2×",
)
