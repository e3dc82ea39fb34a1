"""What the clients' own models and row privacy cost, on the 139 schools."""

import json
import tracemalloc
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.measure import DATA, QUADRATIC, best_time, command_cost, row
from fedbatch.engine.blocks import MOST_VALUES
from fedbatch.experiment.plan import make_plan
from fedbatch.runtimes.local import LocalRuntime
from fedbatch.scenario.source import read_source
from fedbatch.tuning.stages import tune_and_run

SCHOOLS: dict[str, Any] = {
    "H": 2, "K": 200, "batch_size": 32, "objective": "least_squares",
    "data": {
        "path": str(DATA / "school.csv.gz"), "target": "score", "test": 0.2,
        "split": {"kind": "column", "name": "school"},
    },
}  # fmt: skip


def seconds(keys: dict[str, Any], **method: Any) -> float:
    """Return the time of the rounds on one thread, with the clients built beforehand."""
    keys = keys | {"strategies": [{"kind": "fedavg", "step": 0.01} | method], "baselines": []}
    cells, runtime = make_plan(read_source(keys)).cells, LocalRuntime(threads=1)
    return best_time(lambda: tune_and_run(cells, runtime), 2)[0]


many = SCHOOLS | {"trials": 64, "curve_points": 0}
plain = seconds(many)
for job, keys, target in (
    ("Ditto", {"personal": "ditto"}, "2.5×"),
    ("Privacy for each row", {"privacy": {"level": "row", "epsilon": 6}}, "3×"),
):
    ours = seconds(many, **keys)
    row(
        f"{job} on the schools, 64 trials",
        f"{ours:.1f} s",
        f"plain FedAvg: {plain:.1f} s",
        f"{ours / plain:.1f}× the time",
        target,
    )

with TemporaryDirectory() as folder:
    race = {"strategies": ["batched_fl", "fedavg", "mr_mtl"], "instances": 10, "trials": 10}
    Path(folder, "schools.yaml").write_text(json.dumps(SCHOOLS | race))
    took, gigabytes, _ = command_cost("run", "schools.yaml", folder=folder)
job = "The schools: three tuned strategies and both baselines, 10 splits of 10 trials"
row(job, f"{took:.0f} s", "", f"{gigabytes:.1f} GB", "120 s")

crowd, peaks = (
    QUADRATIC | {"M": 1000, "K": 2, "H": 2, "objective": {"kind": "bump", "dim": 1000}},
    [],
)
for trials in (8, 64):
    tracemalloc.start()
    seconds(crowd | {"trials": trials, "tune": {"metric": "loss"}}, personal="ditto")
    peaks.append(tracemalloc.get_traced_memory()[1] / 1e6)
    tracemalloc.stop()
result = f"{peaks[1] / peaks[0]:.1f}× the memory, or {peaks[1] / (8e-6 * MOST_VALUES):.0f} copies of a block's budget"
row(
    "Ditto with 1,000 models of 1,000 numbers, 64 trials",
    f"{peaks[1]:.0f} MB",
    f"8 trials: {peaks[0]:.0f} MB",
    result,
    "1.1×",
)
