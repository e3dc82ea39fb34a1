"""What parts cost: a user's solver beside our kernel, and a round beside its participants."""

import tracemalloc
from typing import Any

from benchmarks.measure import QUADRATIC, best_time, row, use_one_core

use_one_core()

import numpy as np  # noqa: E402

import fedbatch  # noqa: E402
from fedbatch.base.progress import unwatched  # noqa: E402
from fedbatch.engine.cache import Cache  # noqa: E402
from fedbatch.experiment.plan import make_plan  # noqa: E402
from fedbatch.runtimes.local import LocalRuntime  # noqa: E402
from fedbatch.scenario.source import read_source  # noqa: E402
from fedbatch.tuning.stages import tune_and_run  # noqa: E402


class Steps(fedbatch.LocalSolver):
    def solve(self, x: Any, state: Any, client: Any) -> Any:
        y = x
        for step in client.steps:
            y = y - step * client.gradient(y)
        return x - y


def timed(keys: dict[str, Any], **method: Any) -> tuple[float, Any]:
    """Return the seconds of the rounds, with the clients built beforehand, and the final losses."""
    cells = make_plan(
        read_source(keys | {"strategies": [{"kind": "fedavg", "step": 0.05} | method]})
    ).cells
    runtime = LocalRuntime(Cache(None, "local"), unwatched, 1)
    seconds, (done,) = best_time(lambda: tune_and_run(cells, runtime), 2)
    return seconds, done.outcome.final["loss"]


def compare(job: str, ours: float, name: str, theirs: float, target: str) -> None:
    row(job, f"{ours:.2f} s", f"{name}: {theirs:.2f} s", f"{ours / theirs:.2f}× the time", target)


kernel, losses = timed(QUADRATIC)
own, same = timed(QUADRATIC, client_optimizer=Steps)
assert np.allclose(losses, same, rtol=1e-10)
compare("A user's local solver in NumPy", own, "our kernel", kernel, "5×")

many = QUADRATIC | {"M": 200, "trials": 256, "K": 20}
compare(
    "A tenth of 200 clients, 256 trials",
    timed(many | {"participation": 0.1})[0],
    "all",
    timed(many)[0],
    "0.5×",
)

one = QUADRATIC | {"M": 100, "trials": 1, "K": 200}
for kind in ("fedavg", "scaffold"):
    large = timed(one | {"M": 20_000, "participation": 0.005}, kind=kind)[0]
    compare(
        f"100 of 20,000 clients under `{kind}`", large, "100 of 100", timed(one, kind=kind)[0], "3×"
    )

for job, keys in {
    "Top-k with error feedback": {"compress": {"kind": "top_k", "feedback": "ef"}},
    "Differential privacy": {"clip": 1, "privacy": {"noise_multiplier": 5}},
    "The median": {"aggregate": "median"},
}.items():
    compare(job, timed(QUADRATIC, **keys)[0], "plain FedAvg", kernel, "2×")

crowd = QUADRATIC | {"M": 1000, "K": 2, "H": 2}
peaks = []
for trials in (64, 1024):
    tracemalloc.start()
    timed(
        crowd | {"trials": trials}, aggregate="median", compress={"kind": "top_k", "feedback": "ef"}
    )
    peaks.append(tracemalloc.get_traced_memory()[1] / 1e6)
    tracemalloc.stop()
job = "Top-k and the median at M = 1,000, 1,024 trials"
row(
    job,
    f"{peaks[1]:.0f} MB",
    f"64 trials: {peaks[0]:.0f} MB",
    f"{peaks[1] / peaks[0]:.1f}× the memory",
    "1.1×",
)
