"""This code beside the first release, in turns. It needs the git history."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from benchmarks.measure import DATA, QUADRATIC, ROOT, checked_out, row

RELEASE = "b175f6f"
TIMER = """
import json, sys, time, warnings, fedbatch
warnings.simplefilter("ignore")
keys, jobs = json.loads(sys.argv[1])
times = []
for _ in range(4):
    start = time.perf_counter()
    results = fedbatch.run(keys, jobs=jobs)
    times.append(time.perf_counter() - start)
print(json.dumps([min(times[1:]), list(results.table["mean"])]))
"""
BATCHED = {"strategies": [{"kind": "batched_fl", "step": 0.5}]}
JOBS: dict[str, dict[str, Any]] = {
    "Dense quadratics": QUADRATIC,
    "With `sampling: fast`": QUADRATIC | {"sampling": "fast", "trials": 8192},
    "Batched FL, fast": QUADRATIC | BATCHED | {"sampling": "fast", "trials": 16384},
    "a9a": {
        "M": 16, "H": 64, "K": 64, "trials": 256, "curve_points": 0,
        "objective": {"kind": "logistic", "l2": 1e-3, "intercept": False},
        "data": {"path": str(DATA / "a9a"), "split": "shared"},
        "strategies": [{"kind": "fedavg", "step": 0.2}],
    },
}  # fmt: skip


def timed(code: str | Path, keys: Any, jobs: int) -> tuple[float, list[float]]:
    command = [sys.executable, "-P", "-c", TIMER, json.dumps([keys, jobs])]
    return json.loads(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(code)}))


with checked_out(RELEASE) as release:
    for job, keys in JOBS.items():
        (before, theirs), (now, ours) = (timed(code, keys, 1) for code in (release, ROOT))
        assert abs(ours[0] / theirs[0] - 1) < 1e-9
        row(
            job,
            f"{now:.2f} s",
            f"the first release: {before:.2f} s",
            f"{now / before:.2f}× the time",
            "1.05×",
        )
    drift = f"{release}/scenarios/drift.yaml"
    (before, theirs), (now, ours) = (timed(code, drift, 2) for code in (release, ROOT))
    worst = max(mine / old for mine, old in zip(ours, theirs, strict=True))
    result = f"{before / now:.2f}× faster, with errors up to {worst:.3f}×"
    row(
        "The first release's `drift`, tuned",
        f"{now:.1f} s",
        f"the first release: {before:.1f} s",
        result,
        "1.5×, 1.05×",
    )
